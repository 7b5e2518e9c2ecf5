"""The store as one user may see it.

While a gate that needs several answers is unsettled, whoever could still answer it sees nothing of
the others' votes. Not even that there is one: a vote that leaves a gate open can only be a yes.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from msgspec import structs

from bt_decision.analysis.explanation import History, Moment
from bt_decision.analysis.explanation.history import Place
from bt_decision.core.events import item_of
from bt_decision.core.node import Node
from bt_decision.core.state import FINISHED, OpenWait, RunState
from bt_decision.engine import Engine
from bt_decision.engine.arguments import run_of
from bt_decision.nodes import assignment
from bt_decision.run import Run, Wait
from bt_decision.visualize.console.refusals import no_right
from bt_decision.visualize.console.users import User

_VOTES = frozenset({"human_gate.answered", "human_gate.approved", "human_gate.rejected"})


@dataclass(frozen=True)
class Sight:
    engine: Engine
    user: User

    def need(self, *any_of: str) -> None:
        if not self.user.may(*any_of):
            raise no_right(*any_of)

    def started(self, run: Run) -> bool:
        return self.user.is_called(run.state.memory.get("starter", ""))

    def shows(self, wait: OpenWait) -> bool:
        """A wait's facts or arguments are for readers, and for whoever is to end it."""
        user = self.user
        if user.may("read"):
            return True
        if wait.kind == "human" and user.may("answer"):
            return assignment.includes(wait.detail["groups"], user.name, user.roles)
        return wait.kind == "task" and user.may("work")

    def run(self, run: Run | str) -> Run:
        run = self.engine.get(run) if isinstance(run, str) else run
        if not (sealed := self._sealed(run.state)):
            return run
        _strip(run.state, sealed)
        return Run(run.state)

    def wait(self, wait: Wait) -> Wait:
        return (self.open_wait(wait.id) or replace(wait, voters=())) if wait.voters else wait

    def open_wait(self, wait_id: str) -> Wait | None:
        return next((wait for wait in self.run(run_of(wait_id)).waits if wait.id == wait_id), None)

    def past(self, run_id: str, at: datetime | str | None = None) -> History:
        history = self.engine.past(run_id, at)
        # What is sealed now stays sealed for a look at an earlier instant.
        sealed = self._sealed(history.state if at is None else self.engine.get(run_id).state)
        if not sealed:
            return history
        _strip(history.state, sealed)
        if len({program for _, program in history.steps}) > 1:
            # In an earlier version of the flow, the same gate may have had another path.
            names = {node.name for node in history.state.program.nodes if _is_among(node, sealed)}
            sealed |= {m.place for m in history.moments() if m.node and m.node.name in names}
        steps = {m.step for m in history.moments() if self._is_vote(sealed, m)}
        return replace(history, withheld=partial(self._withholds, sealed, steps))

    def after(self, past: History, seq: int) -> Run:
        """The run as one step left it. The states after all its steps may not fit in memory."""
        state = self.engine._runner.loader.restore([step for step, _ in past.steps[: seq + 1]])
        if self._sealed(past.state):
            _strip(state, self._sealed(state))
        return Run(state)

    def _sealed(self, state: RunState) -> set[Place]:
        """The gates whose votes this user is not to see."""
        if state.status in FINISHED or not self.user.may("answer"):
            return set()
        places: set[Place] = set()
        for slot in state.marks():
            gate, wait = state.program.at(slot), state.waits.get(slot)
            if getattr(gate.spec, "quorum", 1) > 1 and "outcome" not in state.memory.get(slot, {}):
                votes = wait.detail.get("votes", ()) if wait else ()
                if not any(self.user.is_called(vote[0]) for vote in votes):
                    places.add((gate.path, item_of(slot)))
        return places

    def _is_vote(self, sealed: set[Place], moment: Moment) -> bool:
        """Another's vote. A request for more information is no vote, and all should see it."""
        if moment.type not in _VOTES or moment.node is None or moment.place not in sealed:
            return False
        given = moment.payload
        return given["option"] not in moment.node.spec.ask_again and not self.user.is_called(
            given["by"]
        )

    def _withholds(self, sealed: set[Place], steps: set[int], moment: Moment) -> bool:
        if moment.type == "attempt.refused":
            return "option" in moment.payload and not self.user.is_called(moment.payload["by"])
        if moment.type in ("human_gate.claimed", "human_gate.released"):
            # A claim that ends without a release has ended in a vote.
            return moment.place in sealed and not self.user.is_called(moment.payload["by"])
        if moment.type == "decision.made":
            return moment.place in sealed
        is_bare_tick = moment.type in (
            "flow.resumed",
            "flow.waiting",
            "node.resumed",
            "node.waiting",
        )
        return self._is_vote(sealed, moment) or (is_bare_tick and moment.step in steps)


def _strip(state: RunState, sealed: set[Place]) -> None:
    """Take the votes out of a copy of a run's state."""
    state.waits = {
        key: structs.replace(wait, detail=wait.detail | {"votes": [], "forms": []})
        if (state.program.at(wait.slot).path, item_of(wait.slot)) in sealed
        else wait
        for key, wait in state.waits.items()
    }


def _is_among(node: Node, places: set[Place]) -> bool:
    return any(path == node.path for path, _ in places)
