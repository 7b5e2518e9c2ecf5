"""Checks every run of a journal that may be in use, a page at a time and under no lock.

A run's rows change only in a commit that also adds a step to it. So a run that looks wrong in the
quick pass is read again by itself, and is reported only if it is wrong while it stands still.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from bt_decision.analysis.evidence.audit import Audit, Rows
from bt_decision.analysis.evidence.chain import MALFORMED, Altered
from bt_decision.analysis.evidence.contents import Contents
from bt_decision.analysis.evidence.report import Finding
from bt_decision.core.record import Step
from bt_decision.errors import FlowError
from bt_decision.journal import Journal
from bt_decision.journal.journal import PAGE, STEP_COLUMNS, WAIT_COLUMNS, Row

# A step with its run's id and its position.
Placed = tuple[str, int, Step]

# A larger step is read by itself, so that a page stays small.
_PAGED_BYTES = 65_536
_BATCH_BYTES = 8 * 2**20
_BUCKETS = 65_536
# A step that the sealer has not reached comes after all that it has.
_UNSEALED = 2**62
_POSITION = f"coalesce(position, {_UNSEALED} + seq)"
_STEPS = f"""
    SELECT run_id, seq, CASE WHEN length(head) <= {_PAGED_BYTES} THEN head END, salt,
        CASE WHEN length(payload) <= {_PAGED_BYTES} THEN payload END, hash, digest, {_POSITION},
        length(head) > {_PAGED_BYTES} OR length(payload) > {_PAGED_BYTES}
    FROM steps WHERE {{}} ORDER BY run_id, seq LIMIT {PAGE}"""
_ONE_STEP = f"SELECT {STEP_COLUMNS} FROM steps WHERE run_id = ? AND seq = ?"
_TABLES = {"waits": WAIT_COLUMNS, "leases": "run_id, number", "citations": "run_id, snapshot"}
_NO_ROWS = Rows(set(), set(), set())


class RunChecker:
    def __init__(self, journal: Journal, size: int) -> None:
        """`size` is the last position when the check began. Later steps are not counted."""
        self._journal, self._size = journal, size
        self._program = Contents(journal).program
        self.runs = self.steps = self.erased = 0
        self.versions: set[str] = set()
        # A claim is added once from its run and once from its table, and the two cancel out.
        self._unmatched: dict[int, int] = defaultdict(int)

    def findings(self) -> Iterator[Finding]:
        for run_id, stray in self._suspects():
            finding = self._examine(run_id, stray)
            # An erasure changes earlier steps, and may have come in the middle of reading them.
            while finding and finding != (again := self._examine(run_id, stray)):
                finding = again
            if finding:
                yield finding

    def _suspects(self) -> Iterator[tuple[str, Sequence[str]]]:
        """Runs, each with any claims that may name it wrongly."""
        batch: list[Audit] = []
        after, weight = None, 0
        for audit in self._audits():
            batch.append(audit)
            weight += audit.payload_bytes
            if len(batch) == PAGE or weight > _BATCH_BYTES:
                yield from self._compare(batch, after, audit.run_id)
                batch, after, weight = [], audit.run_id, 0
        yield from self._compare(batch, after, None)
        yield from self._stray_claims()

    def _audits(self) -> Iterator[Audit]:
        size, versions = self._size, self.versions
        for run_id, steps in groupby(self._all_steps(), itemgetter(0)):
            audit, counted = Audit(run_id), 0
            for _, position, step in steps:
                counted += position <= size
                if audit.add(position, step):
                    versions.add(audit.head.version)
            self.steps += counted
            self.runs += counted > 0
            self.erased += audit.erased
            for claim, holder in audit.claims.items():
                if holder is not None:
                    self._match(claim, holder)
            yield audit

    def _all_steps(self) -> Iterator[Placed]:
        page = self._page("TRUE", ())
        while page:
            yield from self._placed(page)
            page = self._page("(run_id, seq) > (?, ?)", page[-1][:2])

    def _steps_of(self, run_id: str, after: int | None = None) -> Iterator[Placed]:
        while page := self._page(*_later(run_id, after)):
            yield from self._placed(page)
            if len(page) < PAGE:
                return
            after = page[-1][1]

    def _page(self, where: str, params: Row) -> list[Row]:
        return self._journal.read(_STEPS.format(where), params)

    def _placed(self, page: list[Row]) -> Iterator[Placed]:
        for row in page:
            whole = self._journal.read(_ONE_STEP, row[:2])[0] if row[8] else row[:7]
            yield row[0], row[7], Step._make(whole)

    def _compare(
        self, batch: list[Audit], after: str | None, last: str | None
    ) -> Iterator[tuple[str, Sequence[str]]]:
        """The ranges of ids leave no gap, so that a row of no run at all is found too."""
        bounds = {"run_id > ?": after, "run_id <= ?": last}
        bounds = {test: bound for test, bound in bounds.items() if bound is not None}
        stored = self._rows(" AND ".join(bounds) or "TRUE", [*bounds.values()])
        holders = self._holders([claim for audit in batch for claim in audit.claims])
        for audit in batch:
            rows = stored.pop(audit.run_id, None)
            if audit.close() or self._mismatch(audit, rows, holders):
                yield audit.run_id, ()
        yield from ((run_id, ()) for run_id in stored)

    def _rows(self, where: str, params: Row) -> dict[str, Rows]:
        found: dict[str, Rows] = defaultdict(lambda: Rows(set(), set(), set()))
        for index, (table, columns) in enumerate(_TABLES.items()):
            for row in self._journal.read(f"SELECT {columns} FROM {table} WHERE {where}", params):
                found[row[0]][index].add(tuple(row))
        return found

    def _holders(self, claims: Sequence[str]) -> dict[str, str]:
        holders: dict[str, str] = {}
        for start in range(0, len(claims), PAGE):
            some = claims[start : start + PAGE]
            query = (
                f"SELECT claim, holder FROM claims WHERE claim IN ({', '.join('?' * len(some))})"
            )
            holders |= {row[0]: row[1] for row in self._journal.read(query, some)}
        return holders

    def _mismatch(self, audit: Audit, stored: Rows | None, holders: dict[str, str]) -> str | None:
        try:
            expected = audit.rows(self._program)
        except Altered:
            return None  # The check of the specs names it.
        except (FlowError, *MALFORMED):
            return "its state does not fit its flow version"
        if expected != stored:
            for table, one, other in zip(
                _TABLES, expected or _NO_ROWS, stored or _NO_ROWS, strict=True
            ):
                if one != other:
                    row = min(map(str, map(list, one - other or other - one)))
                    verb = "lacks the row" if one - other else "should not have the row"
                    return f"the table {table} {verb} {row:.300}"
        for claim, holder in audit.claims.items():
            if holder is not None and holders.get(claim) != holder:
                return f"the table claims does not show its claim {claim}"
        return None

    def _match(self, claim: str, holder: str) -> None:
        mark = hash((claim, holder))
        self._unmatched[mark % _BUCKETS] ^= mark

    def _stray_claims(self) -> Iterator[tuple[str, Sequence[str]]]:
        """The table is not in the order of the runs, and may not fit in memory."""
        for page in self._claim_pages():
            for row in page:
                self._match(*row)
        for page in self._claim_pages() if any(self._unmatched.values()) else ():
            named: dict[str, list[str]] = defaultdict(list)
            for claim, holder in page:
                if self._unmatched.get(hash((claim, holder)) % _BUCKETS):
                    named[_run_of(holder)].append(claim)
            yield from named.items()

    def _claim_pages(self) -> Iterator[list[Row]]:
        query = f"SELECT claim, holder FROM claims WHERE {{}} ORDER BY claim LIMIT {PAGE}"
        page = self._journal.read(query.format("TRUE"))
        while page:
            yield page
            page = self._journal.read(query.format("claim > ?"), page[-1][:1])

    def _examine(self, run_id: str, stray: Sequence[str]) -> Finding | None:
        audit, last = Audit(run_id), None
        while True:  # Read on until the steps and the rows are of one moment.
            for _, position, step in self._steps_of(run_id, last):
                audit.add(position, step)
                last = step.seq
            stored = self._rows("run_id = ?", (run_id,)).get(run_id)
            holders = self._holders([*audit.claims, *stray])
            if not self._page(*_later(run_id, last)):
                break
        if stray:  # Anything else that is wrong with the run has been named.
            problem = None if audit.close() else _stray_claim(audit, holders)
        elif audit.close():
            return audit.finding
        elif last is not None:
            problem = self._mismatch(audit, stored, holders)
        else:
            tables = [table for table, rows in zip(_TABLES, stored or (), strict=False) if rows]
            problem = f"it has rows in {' and '.join(tables)}, and no steps" if tables else None
        return Finding("state", problem, str(run_id)) if problem else None


def _stray_claim(audit: Audit, holders: dict[str, str]) -> str | None:
    for claim, holder in holders.items():
        if _run_of(holder) == audit.run_id and holder != audit.claims.get(claim):
            return f"the table claims gives it the claim {claim}, which it does not hold"
    return None


def _later(run_id: str, seq: int | None) -> tuple[str, Row]:
    return ("run_id = ?", (run_id,)) if seq is None else ("run_id = ? AND seq > ?", (run_id, seq))


def _run_of(holder: object) -> str:
    return str(holder).partition(" ")[2]
