"""Verifies a whole store: its runs, what they cite, the order of their steps, and its ledger."""

from collections.abc import Callable, Iterable, Iterator
from heapq import nsmallest
from itertools import chain, islice

from bt_decision.analysis.evidence.chain import MALFORMED, Altered, is_named
from bt_decision.analysis.evidence.contents import Contents
from bt_decision.analysis.evidence.merkle import Anchor
from bt_decision.analysis.evidence.replay import replay
from bt_decision.analysis.evidence.report import LISTED, Finding, Verification
from bt_decision.analysis.evidence.runs import RunChecker
from bt_decision.analysis.evidence.tree import StepTree
from bt_decision.core.values import decode
from bt_decision.journal import Journal
from bt_decision.journal.integrity import index_damage
from bt_decision.journal.journal import PAGE
from bt_decision.words import counted

_NO_ANCHOR = (
    "Completeness was not checked: without an anchor, a store that has lost its latest steps, or "
    "was rewritten as a whole, can pass."
)


def verify(
    journal: Journal,
    check_ledger: Callable[[], Iterable[str]],
    anchor: Anchor | None,
    *,
    replaying: bool = False,
) -> Verification:
    # A version is saved with its first step, so each one listed now has a step within `size`.
    versions = journal.versions()
    size = journal.last_position()
    runs = RunChecker(journal, size)
    findings = nsmallest(LISTED, runs.findings(), key=lambda f: f.position or float("inf"))
    others = chain(
        _positions(journal, size, runs.steps),
        _specs(journal, versions, runs.versions, is_whole=not findings),
        _snapshots(journal),
        (
            Finding("state", f"the journal's file is damaged: {how}")
            for how in index_damage(journal)
        ),
        _anchored(journal, anchor, size) if anchor is not None else (),
    )
    findings += islice(others, LISTED - len(findings))
    notes = [_NO_ANCHOR] if anchor is None else []
    if findings:
        notes.append("The ledger was not checked, since it is checked against the journal.")
    else:
        findings += (Finding("ledger", text.rstrip(".")) for text in check_ledger())
        findings += islice(_replays(journal), LISTED) if replaying else ()
    if anchor is not None and not findings:
        covered = (
            "the steps" if anchor.size == size else f"the first {counted(anchor.size, 'step')}"
        )
        notes.append(f"The anchor holds: nothing is changed or missing in {covered}.")
    if replaying and not findings:
        notes.append("Every run that has its data replays exactly.")
    return Verification(
        ok=not findings,
        runs=runs.runs,
        steps=runs.steps,
        erased=runs.erased,
        anchor=None if anchor is None else str(anchor),
        findings=tuple(findings[:LISTED]),
        notes=tuple(notes),
    )


def _positions(journal: Journal, size: int, found: int) -> Iterator[Finding]:
    """Positions run from 1 to `size`. `found` is how many of those steps the runs account for."""
    first = journal.read("SELECT min(position) FROM steps")[0][0]
    if size and first > 1:
        yield _gap(1, first)
    elif first is not None and first < 1:
        yield Finding("position", f"a step has the position {first:,}", position=first)
    elif found != size:
        query = f"""
            SELECT position + 1, following FROM (
                SELECT position, lead(position) OVER (ORDER BY position) AS following
                FROM steps WHERE position <= ?
            ) AS pairs WHERE following > position + 1 LIMIT {LISTED}"""
        gaps = [_gap(*row) for row in journal.read(query, (size,))]
        yield from gaps or [Finding("position", f"the index finds {found:,} of {size:,} steps")]


def _gap(first: int, end: int) -> Finding:
    problem = f"the journal lacks {counted(end - first, 'step')} at position {first:,}"
    return Finding("position", problem, position=first)


def _specs(
    journal: Journal, listed: list[tuple[str, str]], used: set[str], *, is_whole: bool
) -> Iterator[Finding]:
    """Unless the steps are whole, `used` may lack the versions of those that are damaged."""
    read, names = Contents(journal).spec, dict(listed)
    for version in sorted(used | names.keys(), key=str):
        try:
            name = decode(read(version))["name"]
        except Altered as altered:
            yield Finding("spec", altered.problem)
        except MALFORMED:
            yield Finding("spec", f"flow version {version!s:.8} is not a flow")
        else:
            if names.get(version, name) != name:
                problem = f'is listed as "{names[version]!s:.200}", and its spec says "{name}"'
                yield Finding("spec", f"flow version {version:.8} {problem}")
            elif version not in used and is_whole:
                yield Finding("spec", f"flow version {version:.8} is stored, but no step has it")


def _snapshots(journal: Journal) -> Iterator[Finding]:
    query = f"""
        SELECT snapshot, run_id FROM citations
        WHERE NOT EXISTS (SELECT 1 FROM snapshots WHERE id = snapshot) LIMIT {LISTED}"""
    for name, run_id in journal.read(query):
        yield Finding("snapshot", f"its snapshot {name!s:.8} is missing", run_id)
    query = "SELECT content, (SELECT min(run_id) FROM citations WHERE snapshot = id) FROM snapshots"
    for name in _keys(journal, "id", "snapshots"):
        # One at a time, since they are large. It may have been erased since it was listed.
        for content, run_id in journal.read(f"{query} WHERE id = ?", (name,)):
            if run_id is None:
                yield Finding("snapshot", f"snapshot {name!s:.8} is stored, but no run cites it")
            elif not is_named(name, content):
                yield Finding("snapshot", f"its snapshot {name!s:.8} has been altered", run_id)


def _anchored(journal: Journal, anchor: Anchor, size: int) -> Iterator[Finding]:
    if anchor.size > size:
        problem = f"the anchor covers {counted(anchor.size, 'step')}, and the store has {size:,}"
        yield Finding("anchor", f"{problem}: steps were removed, or it is of another store")
        return
    try:
        if StepTree(journal).anchor(anchor.size) != anchor:
            yield Finding(
                "anchor",
                f"the store's first {counted(anchor.size, 'step')} do not give this anchor: they "
                "were rewritten, or the anchor is mistyped or of another store",
            )
    except Altered as altered:
        yield Finding("anchor", f"the anchor does not hold: {altered.problem}")


def _replays(journal: Journal) -> Iterator[Finding]:
    contents = Contents(journal)
    for run_id in _keys(journal, "run_id", "steps"):
        report = replay(journal.steps(run_id), contents.program, contents.snapshot)
        if not report.ok:  # Its snapshots may have been erased since its steps were read.
            report = replay(journal.steps(run_id), contents.program, contents.snapshot)
        if not report.ok and not report.erased:
            yield Finding("replay", str(report.problem), run_id, report.steps)


def _keys(journal: Journal, column: str, table: str) -> Iterator[str]:
    query = f"SELECT DISTINCT {column} FROM {table} WHERE {{}} ORDER BY {column} LIMIT {PAGE}"
    rows = journal.read(query.format("TRUE"))
    while rows:
        yield from (row[0] for row in rows)
        rows = journal.read(query.format(f"{column} > ?"), rows[-1])
