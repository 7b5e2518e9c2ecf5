"""How each node stands in a run, worked out from the run's events."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from bt_decision.core import events
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.state import RunState
from bt_decision.visualize.outline import Box

State = Literal["fault", "waiting", "failed", "cancelled", "succeeded", "unreached", "plain"]
# Where one box stands for several items or nodes, it shows the first of these that any has.
_URGENCY: tuple[State, ...] = ("fault", "waiting", "failed", "cancelled", "succeeded", "unreached")
_STATES: dict[str, State] = {
    events.NODE_STARTED: "waiting",
    events.NODE_RESUMED: "waiting",
    events.NODE_WAITING: "waiting",
    events.NODE_SUCCEEDED: "succeeded",
    events.NODE_FAILED: "failed",
    events.NODE_CANCELLED: "cancelled",
    events.NODE_FAULTED: "fault",
}
_GATES = ("HumanGate", "SignOff")
_YES_NO = {"succeeded": "yes", "failed": "no"}
_WORDS: dict[str, dict[str, str]] = {
    "Condition": _YES_NO,
    "Rule": _YES_NO,
    "Decide": {"succeeded": "chosen"},
    "Boundary": {"succeeded": "passed", "failed": "ended"},
    **{gate: {"succeeded": "passed", "failed": "not passed"} for gate in _GATES},
}


class Standing(NamedTuple):
    """What a picture adds to one box."""

    state: State = "plain"
    word: str = ""
    # It finished in an earlier tick, or on a path that the run has since left.
    is_earlier: bool = False
    # The run waits or is stopped at this very node, and not at one beneath it.
    is_here: bool = False
    # With traffic: how many runs came here, and that as a share of the busiest node's.
    runs: int | None = None
    share: float = 0.0


PLAIN, UNREACHED = Standing(), Standing("unreached")


def word_for(kind: str, state: str) -> str:
    return _WORDS.get(kind, {}).get(state, "done" if state == "succeeded" else state)


class Situation(NamedTuple):
    """What a run's state adds to its events. It is small, so one can be kept for every step."""

    status: str
    stuck_paths: frozenset[str]
    # By the gate's path.
    answers: Mapping[str, str]

    @classmethod
    def of(cls, run: RunState) -> "Situation":
        slots = [wait.slot for wait in run.waits.values() if wait.kind == "effect"]
        slots += [run.memory["error"]["slot"]] if "error" in run.memory else []
        answers = {
            node.path: answer["outcome"] if "by" in answer else "expired"
            for node in run.program.nodes
            if node.kind in _GATES and "outcome" in (answer := run.memory.get(node.slot, {}))
        }
        return cls(run.status, frozenset(run.program.at(slot).path for slot in slots), answers)


@dataclass(slots=True)
class _Visit:
    state: State = "waiting"
    # Positions among the run's events.
    started: int = -1
    last: int = 0
    tick: int = 0
    recovered: bool = False


_Items = dict[tuple[int, ...], _Visit]


class Visits:
    """The latest visit to each node, for each item of the lists around it."""

    def __init__(self) -> None:
        self._visits: dict[str, _Items] = {}
        self._position = 0

    @classmethod
    def of(cls, run: RunState) -> "Visits":
        visits = cls()
        for _, code, slot in events.tokens("".join(run.trails)):
            if slot:
                visits.add(code, run.program.at(slot).path, events.item_of(slot))
        return visits

    def add(self, code: str, path: str, item: tuple[int, ...], tick: int = 0) -> None:
        if code not in _STATES and code != events.NODE_RECOVERING:
            return
        self._position += 1
        visit = self._visits.setdefault(path, {}).setdefault(item, _Visit())
        visit.state, visit.last, visit.tick = _STATES.get(code, "waiting"), self._position, tick
        if code == events.NODE_STARTED:
            visit.started, visit.recovered = self._position, False
        visit.recovered |= code == events.NODE_RECOVERING

    def standings(
        self, program: Program, run: Situation | None, tick: int | None = None
    ) -> dict[str, Standing]:
        """By path. `run` is known only where a step ended with these visits."""
        stuck = run.stuck_paths if run else ()
        current = self._current(program)
        found: dict[str, Standing] = {}
        ended: set[Node | None] = set()
        for node in reversed(program.nodes):
            if not current[node]:
                if node.path in self._visits:
                    found[node.path] = _left_behind(node, self._visits[node.path].values())
                continue
            below = [found[child.path] for child in node.branches if current[child]]
            standing = _standing(node, list(current[node].values()), below, run, tick)
            if node.path in stuck:
                standing = Standing("fault", "fault", is_here=True)
            elif standing.state == "failed" and node in ended:
                standing = standing._replace(word="ended")
            if standing.state == "failed" and (node in ended or node.kind in _GATES):
                ended.add(node.above)  # A person's "no" ends the tree; nothing went wrong.
            found[node.path] = standing
        return found

    def _current(self, program: Program) -> dict[Node, _Items]:
        """The visits whose parents have not since started over, for a correction or a retry."""
        current = {program.root: self._visits.get(program.root.path, {})}
        for top in program.tops()[1:]:
            current[top] = _since(self._visits.get(top.path, {}), current[program.root])
        for node in program.nodes:
            parents = current[node]
            earlier = {child: self._visits.get(child.path, {}) for child in node.branches}
            below = {child: _since(visits, parents) for child, visits in earlier.items()}
            if parents and not node.is_stock and not any(below.values()):
                # It kept its result without ticking the children that gave it.
                below |= {c: earlier[c] for label, c in node.labelled_children() if not label}
            current |= below
        return current


def _since(visits: _Items, parents: _Items) -> _Items:
    return {
        item: visit
        for item, visit in visits.items()
        if (parent := parents.get(item) or parents.get(item[:-1])) and visit.last > parent.started
    }


def _left_behind(node: Node, visits: Iterable[_Visit]) -> Standing:
    """A node of a path that the run has left. An effect stays done, whatever came after it."""
    states = {visit.state for visit in visits}
    if node.has_effect and "succeeded" in states:
        return Standing("succeeded", "done earlier", is_earlier=True)
    word = "cancelled" if states == {"cancelled"} else "superseded"
    return Standing("cancelled", word, is_earlier=True)


def _standing(
    node: Node, visits: list[_Visit], below: list[Standing], run: Situation | None, tick: int | None
) -> Standing:
    counts = Counter(visit.state for visit in visits)
    state = min(counts, key=_URGENCY.index)
    states_below = {standing.state for standing in below}
    word = word_for(node.kind, state)
    if len(visits) > 1:
        word = ", ".join(f"{counts[s]:,} {word_for(node.kind, s)}" for s in _URGENCY if counts[s])
    elif state == "waiting" and "fault" in states_below and not (run and run.status == "waiting"):
        state, word = "fault", "stopped"
    elif state == "succeeded" and visits[0].recovered:
        word = "recovered"
    elif node.kind == "Boundary" and state != "cancelled":
        if states_below - {"cancelled"}:
            word = "triggered"
        elif state == "succeeded" and node.branches:
            word = "not triggered"
    elif node.kind in _GATES and run and state in ("succeeded", "failed"):
        word = run.answers.get(node.path, word)
    is_open = state in ("waiting", "fault")
    is_here = is_open and not states_below & {"waiting", "fault"}
    last = max(visit.tick for visit in visits)
    if tick is not None and last < tick and not is_open:
        return Standing(state, f"{word} · tick {last}", is_earlier=True)
    return Standing(state, word, is_here=is_here)


def standing_of(box: Box, standings: Mapping[str, Standing]) -> Standing:
    """A folded box speaks for what it hides."""
    if not box.row:
        standing = standings.get(box.path, UNREACHED)
        is_here = standing.is_here or (box.folded > 0 and standing.state in ("waiting", "fault"))
        return standing._replace(is_here=is_here)
    reached = [standings[path] for path in box.row if path in standings]
    if not reached:
        return UNREACHED
    state = min((standing.state for standing in reached), key=_URGENCY.index)
    words = Counter(standing.word.partition(" · ")[0] for standing in reached)
    word = ", ".join(f"{count:,} {word}" for word, count in words.most_common(3))
    return Standing(state, word, all(standing.is_earlier for standing in reached))


def turning_points(program: Program, standings: Iterable[Mapping[str, Standing]]) -> set[str]:
    """The nodes that folding must leave in sight: where a run waits, stops or is decided."""
    deciders = {node.path for node in program.nodes if node.outcomes()}
    gates = {node.path for node in program.nodes if node.kind in _GATES}
    return {
        path
        for by_path in standings
        for path, standing in by_path.items()
        if standing.is_here or path in gates or (path in deciders and standing.state == "succeeded")
    }
