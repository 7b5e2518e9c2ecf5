"""Ticking one run by hand, for tests and notebooks."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import repeat
from typing import Any

from py_trees.behaviour import Behaviour

from bt_decision.analysis.simulation.playing import ModelRun, Stage, fields_of, start_micros
from bt_decision.analysis.simulation.responders import Response
from bt_decision.analysis.simulation.virtual import TIME
from bt_decision.core import corrections
from bt_decision.core.calls import Call
from bt_decision.core.effects import is_notice
from bt_decision.core.frame import Frame
from bt_decision.core.state import OpenWait
from bt_decision.core.times import Duration, duration_micros, to_datetime
from bt_decision.errors import UnknownWait
from bt_decision.flow import Flow
from bt_decision.journal import Commit
from bt_decision.run import Event, Run, Wait, events_of, public_wait


class _HandRun(ModelRun):
    """An action whose result matters is announced, and waits to be completed by hand."""

    def __init__(self, stage: Stage, run_id: str) -> None:
        super().__init__(stage, run_id)
        self.journal = self.commit = Commit()
        self.effects: dict[int, Wait] = {}

    def has(self, frame: Frame, call: Call) -> bool:
        return call.node.has_effect or super().has(frame, call)

    def notice(self, wait: OpenWait) -> None:
        node = self.run.program.at(wait.slot)
        if wait.kind in ("action", "task"):
            self.effects.setdefault(wait.number, public_wait(self.run, wait))
        if is_notice(wait) or node in self.stage.responders or self.stage.may_assume(node):
            super().notice(wait)


class Simulation:
    """One run that moves only when told to. Each call ticks it until it waits, and returns it.

    A wait is named by its node or by its id. No action, notice or task is really performed.
    """

    def __init__(
        self,
        flow: Flow,
        case: Any,
        respond: Mapping[str, Any] | None = None,
        seed: int | str = 0,
        *,
        id: str = "0",
        start: datetime | None = None,
    ) -> None:
        stage = Stage(flow, respond, seed, start_micros(start), assume_silence=True)
        self._virtual = virtual = _HandRun(stage, id)
        self.flow, self._fields = flow, fields_of(flow, virtual.run, case)
        virtual.run.board.update(self._fields)

    @property
    def run(self) -> Run:
        return Run(self._virtual.run)

    @property
    def now(self) -> datetime:
        return to_datetime(self._virtual.now)

    @property
    def blackboard(self) -> Mapping[str, Any]:
        return self.run.blackboard

    @property
    def waits(self) -> list[Wait]:
        return self.run.waits

    @property
    def effects(self) -> list[Wait]:
        """The actions, notices and tasks that a live run would have begun, with their arguments."""
        return list(self._virtual.effects.values())

    def tree(self) -> Behaviour:
        return self.run.tree()

    def events(self) -> list[Event]:
        steps = zip(self._virtual.journal.steps, repeat(self.flow.program))
        return list(events_of(steps, self._virtual.run))

    def tick(self) -> Run:
        """Start the run or, later, tick it again at the present time."""
        if self._virtual.trails:
            self._virtual.take("time", TIME)
        return self._settled()

    def advance(self, duration: Duration) -> Run:
        """Move the clock. Each timer and modelled reply on the way comes at its own time."""
        self._settled()
        end = self._virtual.now + duration_micros(duration)
        self._virtual.play(end)
        self._virtual.now = end
        return self.run

    def finish(self) -> Run:
        """Move the clock until nothing more can happen."""
        self._settled()
        self._virtual.play()
        return self.run

    def answer(
        self,
        gate: str,
        option: str,
        by: str | None = None,
        roles: Sequence[str] | None = None,
        reason: str | None = None,
        *,
        form: Any = None,
    ) -> Run:
        """Without `by` and `roles`, the answer comes from someone who may give it."""
        wait = self._wait(gate, "human")
        said = {"by": by, "roles": [roles] if isinstance(roles, str) else roles, "reason": reason}
        said = {name: value for name, value in said.items() if value is not None}
        self._virtual.answer(wait, Response(0, option, None, form), said)
        return self._settled()

    def complete(self, task: str, result: Any = None) -> Run:
        self._virtual.deliver(self._wait(task, "task", "action").number, Response(0, result))
        return self._settled()

    def fail(self, task: str, error: str = "failed by hand") -> Run:
        self._virtual.deliver(self._wait(task, "task", "action").number, Response(0, None, error))
        return self._settled()

    def send(self, event: str, payload: Any = None) -> Run:
        frozen = self._virtual.run.freeze(payload, "payload")
        return self._take("event", {"event": event, "payload": frozen})

    def provide(self, facts: Mapping[str, Any]) -> Run:
        self._settled()
        changes = corrections.differences(self._virtual.run, self._virtual.checked(facts))
        return self._take("facts", {"input": changes}) if changes else self.run

    def retry(self) -> Run:
        return self._take("retry", {})

    def cancel(self) -> Run:
        return self._take("cancel", {})

    def _take(self, cause: str, given: dict[str, Any]) -> Run:
        self._settled()
        self._virtual.take(cause, given)
        return self._settled()

    def _settled(self) -> Run:
        virtual = self._virtual
        if not virtual.trails:
            virtual.take("start", {"input": self._fields})
        virtual.play(virtual.now)
        return self.run

    def _wait(self, name: str, *kinds: str) -> OpenWait:
        """The oldest open wait that the name fits."""
        shown = self._settled().waits
        run = self._virtual.run
        node = None if run.find_wait(name) else run.program.find(name)
        for wait in sorted(run.waits.values(), key=lambda wait: wait.number):
            fits = run.program.at(wait.slot) is node or run.wait_id(wait) == name
            if fits and wait.kind in kinds:
                return wait
        state = (
            f"waits for {'; '.join(wait.what for wait in shown)}" if shown else f"is {run.status}"
        )
        raise UnknownWait(f'"{name}" has no open wait of kind {kinds[0]}. The run {state}.')

    def __repr__(self) -> str:
        return f"<Simulation at {self.now:%Y-%m-%d %H:%M}: {self.run!r}>"

    def _repr_svg_(self) -> str:
        return self.run._repr_svg_()
