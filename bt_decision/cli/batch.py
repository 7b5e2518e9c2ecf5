"""Taking a file of cases through a flow, in file order and in bounded memory."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from bt_decision import Engine, Flow, Run
from bt_decision.cases import BadRow, Case, CaseFile, CsvWriter
from bt_decision.cli.stopping import Stop
from bt_decision.core.values import are_simple
from bt_decision.engine.starting import Checked
from bt_decision.errors import ErasedRun
from bt_decision.flow.validation import made_up_fields

OUT_COLUMNS = ("id", "line", "status", "outcome", "proposed", "wait", "detail")
LISTED = 1000
# Bad rows queue behind the cases before them. This many end the batch, so that they cannot pile up.
_QUEUED = 5000


@dataclass
class Tally:
    """What became of the rows so far. The lists stop at LISTED entries; the counts do not."""

    standings: dict[tuple[str, str | None], int] = field(default_factory=lambda: defaultdict(int))
    repeated: int = 0
    erased: int = 0
    on_other_versions: int = 0
    unattended: int = 0
    bad: int = 0
    bad_rows: list[BadRow] = field(default_factory=list)
    errors: list[dict[str, Any]] = field(default_factory=list)
    is_whole: bool = False

    @property
    def runs(self) -> int:
        return sum(self.standings.values())

    def having(self, status: str) -> int:
        return sum(n for (other, _), n in self.standings.items() if other == status)


class Batch:
    def __init__(
        self,
        cases: CaseFile[Any],
        out: CsvWriter | None,
        on_bad_row: Callable[[BadRow, int], None],
        on_progress: Callable[[float], None],
    ) -> None:
        self.tally = Tally()
        self._cases, self._out = cases, out
        self._on_bad_row, self._on_progress = on_bad_row, on_progress
        self._queue: deque[Any] = deque()  # Cases and bad rows.
        self._is_read = False

    def run(self, engine: Engine, flow: Flow, by: str | None, stop: Stop) -> None:
        queue, tally, out = self._queue, self.tally, self._out
        rows = chain.from_iterable(
            zip(page, _for_engine(page, flow), strict=True) for page in self._cases.pages()
        )
        standings = tally.standings
        while not tally.is_whole and not stop.requested:
            for _, run, error, repeated in engine.start_each(flow, self._feed(rows, stop), by):
                while type(case := queue.popleft()) is BadRow:
                    self._refuse(case)
                if run is None:
                    if not isinstance(error, ErasedRun):
                        self._refuse(BadRow(case.line, None, str(error), self._cases.unit), case)
                        continue
                    # Its outcome is kept, though its case is not.
                    run, repeated = engine.get(case.id), True
                    tally.erased += 1
                status, outcome = standing = run.status, run.outcome
                standings[standing] += 1
                if repeated or status == "error":
                    self._note(run, case, repeated, flow.version)
                if out:
                    cells = case.id, case.line, status, outcome, run.proposed
                    out.write((*cells, *_holdup(run, status), *case.kept.values()))
                if not queue:
                    self._on_progress(tally.runs + tally.bad)
            while queue:
                self._refuse(queue.popleft())
            tally.is_whole = self._is_read
            self._on_progress(tally.runs + tally.bad)

    def _feed(self, rows: Iterator[tuple[Any, Any]], stop: Stop) -> Iterator[tuple[str, Any]]:
        queue = self._queue
        for row, given in rows:
            if stop.requested:
                return
            queue.append(row)
            if type(row) is not BadRow:
                yield row.id, given
            elif len(queue) > _QUEUED:
                return
        self._is_read = True

    def _note(self, run: Run, case: Case[Any], repeated: bool, version: str) -> None:
        tally = self.tally
        if repeated:
            tally.repeated += 1
            tally.on_other_versions += run.version != version
            if run.status == "waiting":
                tally.unattended += any(wait.kind in ("code", "action") for wait in run.waits)
        if run.status == "error" and len(tally.errors) < LISTED:
            tally.errors.append({"id": run.id, "line": case.line, "error": run.error})

    def _refuse(self, row: BadRow, case: Case[Any] | None = None) -> None:
        tally = self.tally
        tally.bad += 1
        if tally.bad <= LISTED:
            tally.bad_rows.append(row)
        self._on_bad_row(row, tally.bad)
        if self._out:
            kept = case.kept.values() if case else [None] * len(self._cases.kept_columns)
            cells = case and case.id, row.line, "bad row", None, None, None, str(row)
            self._out.write((*cells, *kept))


def _for_engine(page: list[Case[Any] | BadRow], flow: Flow) -> list[object]:
    """Each row's input, in a form that starts the run which its cells would as a mapping."""
    model, count = flow.input, len(flow.input.model_fields)
    inputs: list[Any] = [None if isinstance(row, BadRow) else row.input for row in page]
    for at, case in enumerate(() if made_up_fields(model) else inputs):
        # A validator may have returned another class, or added to the fields.
        is_plain = type(case) is model and len(fields := case.__dict__) == count
        if is_plain and are_simple(fields.values()) and not case.__pydantic_extra__:
            inputs[at] = Checked(fields)
    return inputs


def _holdup(run: Run, status: str) -> tuple[str | None, str | None]:
    """The wait and the detail of a run that has not ended."""
    if status not in ("waiting", "error"):
        return None, None
    waits = run.waits
    return waits[0].id if waits else None, run.error or "; ".join([wait.what for wait in waits])
