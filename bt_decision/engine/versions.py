"""Runs on earlier versions of a flow: which are stranded, and moving them to another."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from bt_decision.core import events, migration
from bt_decision.core.calls import Call
from bt_decision.core.state import FINISHED, RunState
from bt_decision.core.step import step
from bt_decision.core.ticking import due_timer
from bt_decision.core.values import Fields
from bt_decision.engine.arguments import names, signature
from bt_decision.engine.runner import TIME
from bt_decision.engine.store import Store
from bt_decision.errors import Conflict, InvalidInput
from bt_decision.flow import Flow
from bt_decision.flow.linking import calls_of
from bt_decision.flow.validation import freeze_fields, validate
from bt_decision.journal import Moved
from bt_decision.run import Run, public_wait


@dataclass(frozen=True)
class Stranded:
    """A run that may yet need a function which none of the engine's flows has."""

    run_id: str
    flow: str
    version: str
    node: str
    reason: str


@dataclass(frozen=True)
class Migration:
    """What moving one run did or, in a dry run, would do. With `refused`, it stays as it was."""

    run_id: str
    from_version: str
    refused: str | None = None
    status: str | None = None
    proposed_before: str | None = None
    proposed: str | None = None
    waits_closed: tuple[str, ...] = ()
    waits_opened: tuple[str, ...] = ()


class Versions(Store):
    def stranded(self) -> list[Stranded]:
        """Unfinished runs that the code given to this engine cannot finish, with the reason."""
        found, lacking = [], {}
        for run_id, version in self._journal.unfinished():
            if version not in lacking:
                calls = calls_of(self._runner.catalog.version(version).program)
                lacking[version] = [call for call in calls if call.function is None]
            if lacking[version]:
                run = self._runner.load(run_id)
                found += [
                    Stranded(run_id, run.program.name, version, call.node.path, call.missing)
                    for call in _still_needed(run, lacking[version])
                ][:1]
        return found

    def migrate(
        self,
        flow: Flow,
        run_ids: Iterable[str] | None = None,
        *,
        by: str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
        stop: Callable[[], bool] = lambda: False,
    ) -> list[Migration]:
        """Move unfinished runs of a flow's other versions to this one.

        Each is ticked from the new root on the results already recorded. A dry run calls signals
        that are new, but commits nothing and performs no action.
        """
        catalog, signed = self._runner.catalog, signature(by, reason)
        flow = catalog.add(flow)
        if run_ids is None:
            ids = [
                run_id
                for run_id, version in self._journal.unfinished()
                if version != flow.version and catalog.version(version).name == flow.name
            ]
        else:
            # A mistyped id is refused before anything moves.
            ids = [self._runner.load(run_id).id for run_id in names(run_ids, "A run's id")]
        return [self._migrate(run_id, flow, signed, dry_run) for run_id in ids if not stop()]

    def _migrate(self, run_id: str, flow: Flow, signed: Fields, dry_run: bool) -> Migration:
        runner = self._runner
        while True:
            # What fell due under the old version is decided by the old version.
            run = runner.load(run_id) if dry_run else runner.apply(run_id, lambda _: None)
            before, version = Run(run), run.program.version
            commit, now = runner.new_commit(flow), runner.now()
            try:
                if due_timer(run, now):
                    if not dry_run:
                        continue
                    step(run, *TIME, now)
                    commit.add(run, "time")
                leaving, arriving = migration.plan(run, flow.program, _new_input(run, flow))
            except (Conflict, InvalidInput) as error:
                return Migration(run_id, version, refused=str(error))
            was_error, shelved = run.status == "error", run.new_snapshots
            step(run, "leave", leaving, now)
            commit.add(run, "leave", was_error)
            run.program, run.new_snapshots = flow.program, dict(shelved)
            step(run, "arrive", arriving | signed, now)
            commit.add(run, "arrive", was_error)
            if not dry_run:
                try:
                    runner.commit(commit)
                except Moved:
                    continue
                run = runner.serve(run, [wait for _, wait in commit.announced])
            old = {wait.id: wait.node for wait in before.waits}
            new = {run.wait_id(w): public_wait(run, w).node for w in run.waits.values()}
            return Migration(
                run_id,
                version,
                status=run.status,
                proposed_before=before.proposed,
                proposed=run.outcome,
                waits_closed=tuple(node for key, node in old.items() if key not in new),
                waits_opened=tuple(node for key, node in new.items() if key not in old),
            )


def _new_input(run: RunState, flow: Flow) -> Fields:
    """The case as the new version's model takes it. Fields that both have keep their values."""
    old = run.program
    if run.status in FINISHED or old.name != flow.name or old.version == flow.version:
        raise Conflict(
            f'it is {run.status} on "{old.name}" {old.version[:8]}, so has nowhere to go'
        )
    shared = [name for name in old.inputs if name in flow.program.inputs]
    case = {name: run.plain(run.board.get(name)) for name in shared}
    same_classes = old.input_schema.get("$defs") == flow.program.input_schema.get("$defs")
    same = [
        name
        for name in shared
        if old.inputs[name] == flow.program.inputs[name]
        and (same_classes or "$ref" not in str(old.inputs[name]))
    ]
    run.program = flow.program
    try:
        case |= {name: run.thaw(run.board.get(name)) for name in same}
        fields = freeze_fields(run, validate(flow.input, case, "its case"))
    finally:
        run.program = old
    return fields | {name: run.board.get(name) for name in same}


def _still_needed(run: RunState, calls: list[Call]) -> Iterator[Call]:
    marks = run.marks()
    over = (events.NODE_SUCCEEDED, events.NODE_FAILED)
    for call in calls:
        chain = [call.node, *call.node.ancestors()]
        may_recur = any(
            node.is_reactive or node.kind in ("Repeat", "RetryOnFailure") for node in chain
        )
        has_passed = any(marks.get(node.slot) in over for node in chain)
        if not has_passed or (may_recur and marks.get(call.node.slot) not in over):
            yield call
