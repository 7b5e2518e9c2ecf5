"""Runs, waits and events as users see them: frozen values, whole without the engine."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from importlib import import_module
from typing import Any, NoReturn

from py_trees.behaviour import Behaviour

from bt_decision.core import events, record
from bt_decision.core.effects import is_notice
from bt_decision.core.frame import Frame
from bt_decision.core.node import Node
from bt_decision.core.program import Program
from bt_decision.core.record import Step, read_head, read_payload
from bt_decision.core.state import OpenWait, RunState, cited_snapshots
from bt_decision.core.ticking import describe_error
from bt_decision.core.times import to_datetime
from bt_decision.core.values import Fields, encode, plain, snapshot_id
from bt_decision.flow.tree import grow_tree
from bt_decision.nodes import assignment
from bt_decision.nodes.gate import HumanGate


class _Values(Mapping[str, Any]):
    """Frozen values, each thawed when it is asked for."""

    def __init__(self, run: RunState, frozen: Fields) -> None:
        self._run, self._frozen = run, frozen

    def __getitem__(self, key: str) -> Any:
        return self._run.thaw(self._frozen[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._frozen)

    def __len__(self) -> int:
        return len(self._frozen)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


@dataclass(frozen=True, slots=True)
class Wait:
    """Something that a run waits for.

    `kind` is human, task, fact, event, timer, poll, code, action or effect; docs/nodes.md says what
    ends each. `what` says it in a sentence.
    """

    id: str
    run_id: str
    flow: str
    kind: str
    node: str
    path: str
    what: str
    opened_at: datetime
    due: datetime | None
    # For a person: the answers, who may give one, and who has.
    options: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()
    voters: tuple[str, ...] = ()
    # What the question is about, and a digest of that to pass to `answer` as `seen`.
    facts: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)
    seen: str | None = None
    # For a task or an action.
    args: Mapping[str, Any] = field(default_factory=dict, hash=False)
    idempotency_key: str | None = None
    claimed_by: str | None = None
    # Inside a ForEach, the position of the item in each list around it.
    item: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Event:
    """One row of the ledger's `events` view. The payload is ordinary JSON data."""

    run_id: str
    seq: int
    tick: int
    ts: datetime
    type: str
    node: str | None
    payload: Fields
    path: str | None
    item: tuple[int, ...]
    step: int


class Run:
    """A run as it stood when a call returned.

    `status` is waiting, completed, failed, error or cancelled. `outcome` is None until the run
    completes; `proposed` is the outcome so far.
    """

    __slots__ = ("_held", "_program", "_state")

    def __init__(self, state: RunState) -> None:
        # As bytes: the state may move on, and a million runs should weigh little.
        content = encode(record.whole_state(state))
        snapshots = record.snapshots_of(state, content) or None
        self._held = (
            state.id,
            state.status,
            state.outcome,
            state.now,
            state.seq,
            state.hash,
            content,
            snapshots,
        )
        self._program = state.program  # Apart, so that the garbage collector can skip the tuple.
        self._state: RunState | None = None

    @classmethod
    def keeping(cls, state: RunState) -> "Run":
        """For a state that will not move on. It is quicker to make and to read, and weighs more."""
        run = cls.__new__(cls)
        standing = state.id, state.status, state.outcome, state.now, state.seq, state.hash
        run._held, run._program, run._state = (*standing, b"", None), state.program, state
        snapshots = record.snapshots_of(state) if state.contents is None else state.contents
        state.world, state.read_snapshot = None, snapshots.__getitem__  # type: ignore[assignment]
        state.snapshots, state.views = {}, {}
        return run

    @property
    def id(self) -> str:
        return self._held[0]

    @property
    def status(self) -> str:
        return self._held[1]

    @property
    def proposed(self) -> str | None:
        return self._held[2]

    @property
    def outcome(self) -> str | None:
        return self.proposed if self.status == "completed" else None

    @property
    def state(self) -> RunState:
        """The core's view of it, for explanations and diagrams. It is for reading only."""
        if self._state is None:
            run_id, status, outcome, now, seq, chain, content, snapshots = self._held
            state = RunState(run_id, self._program, None, now)  # type: ignore[arg-type]
            state.status, state.outcome, state.seq, state.hash = status, outcome, seq, chain
            record.load_whole(state, content)
            if snapshots:
                state.read_snapshot, state.cites_snapshots = snapshots.__getitem__, True
            self._state = state
        return self._state

    @property
    def flow(self) -> str:
        return self.state.program.name

    @property
    def version(self) -> str:
        return self.state.program.version

    @property
    def started_at(self) -> datetime:
        return to_datetime(self.state.started)

    @property
    def updated_at(self) -> datetime:
        return to_datetime(self.state.now)

    @property
    def error(self) -> str | None:
        """What stopped it, while its status is error."""
        return describe_error(self.state) if self.status == "error" else None

    @property
    def blackboard(self) -> Mapping[str, Any]:
        """The input's fields and every stored value."""
        return _Values(self.state, self.state.board)

    @property
    def snapshot(self) -> str:
        """The BLAKE3 of the blackboard's canonical JSON: equal for equal contents, in any run."""
        return snapshot_id(self.state.board)

    @property
    def waits(self) -> list[Wait]:
        """Oldest first, with timers and notices last."""
        state = self.state
        waits = sorted(
            state.waits.values(), key=lambda w: (w.kind == "timer" or is_notice(w), w.number)
        )
        return [public_wait(state, wait) for wait in waits]

    @property
    def wakes_at(self) -> datetime | None:
        """When a sweep next has something to do for it."""
        times = [wait.wake for wait in self.state.waits.values() if wait.wake is not None]
        return to_datetime(min(times)) if times else None

    def tree(self) -> Behaviour:
        """The root as a new py_trees tree, each node with the status in which it was last left."""
        state = self.state
        return grow_tree(state.program.root, "".join(state.trails), state.memory)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and (self.id, self.state.hash) == (other.id, other.state.hash)

    def __hash__(self) -> int:
        return hash(self.id)

    def __copy__(self, memo: object = None) -> "Run":
        return self

    __deepcopy__ = __copy__

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A Run cannot be pickled, since its flow holds code. Pass run.id and use engine.get, "
            "or pass what you need, such as run.outcome, run.waits or run.blackboard."
        )

    def _repr_svg_(self) -> str:
        """Notebooks show its diagram."""
        return str(import_module("bt_decision.visualize").draw(self).svg())

    def __repr__(self) -> str:
        detail = self.error or self.outcome or "; ".join(wait.what for wait in self.waits)
        return f"<Run {self.id} {self.status}{': ' + detail if detail else ''}>"


def public_wait(run: RunState, wait: OpenWait) -> Wait:
    node, detail = run.program.at(wait.slot), wait.detail
    groups = detail.get("groups", ())
    facts = facts_shown(run, wait) if groups else {}
    if run.cites_snapshots:  # The wait may outlive its engine.
        for name in cited_snapshots(encode(facts)):
            run.snapshot(name)
    return Wait(
        id=run.wait_id(wait),
        run_id=run.id,
        flow=run.program.name,
        kind=wait.kind,
        node=node.name,
        path=node.path,
        what=_what(node, wait),
        opened_at=to_datetime(wait.opened),
        due=None if wait.due is None else to_datetime(wait.due),
        options=tuple(node.spec.options) if groups else (),
        roles=tuple(dict.fromkeys(role for group in groups for role in group["roles"])),
        reviewers=tuple(dict.fromkeys(name for group in groups for name in group["reviewers"])),
        voters=tuple(voter for voter, _ in detail.get("votes", ())),
        facts=_Values(run, facts),
        seen=digest_of_facts(run, facts) if groups else None,
        args={name: run.thaw(value) for name, value in detail.get("args", {}).items()},
        idempotency_key=detail.get("key") if "args" in detail else None,
        claimed_by=detail.get("holder"),
        item=events.item_of(wait.slot),
    )


def facts_shown(run: RunState, wait: OpenWait) -> Fields:
    frame, gate = Frame(run).locate(wait.slot)
    assert isinstance(gate, HumanGate)
    return gate.facts(frame)


def digest_of_facts(run: RunState, facts: Fields) -> str:
    return snapshot_id([facts, run.outcome])[:32]


def _what(node: Node, wait: OpenWait) -> str:
    detail, name = wait.detail, f'"{node.name}"'
    match wait.kind:
        case "human":
            quorum, votes = node.spec.quorum, len(detail.get("votes", ()))
            count = "an answer" if quorum == 1 else f"{quorum} answers"
            count += f" ({votes} given)" if votes else ""
            return f"{count} to {name} from {assignment.describe(detail['groups'])}"
        case "task":
            return f"the result of the task {name}"
        case "fact" if "needs" in detail:
            return f'the fact "{detail["needs"]}", for {name}'
        case "fact":
            return f"a change in {' or '.join(detail['changes']) or 'the run'}, for {name}"
        case "event":
            return f'the event "{detail["event"]}"'
        case "timer" if "attempt" in detail:
            return f"attempt {detail['attempt']} of {name}, after {detail['after']:.200}"
        case "timer":
            return f"the end of {node.title}"
        case "poll":
            return f"the next sweep, which ticks {name} again"
        case "code":
            spec = node.calls[detail["role"]].spec
            version = "" if spec.version is None else f' version "{spec.version}"'
            return f"a process that has {spec.name}(){version}, for {name}"
        case "action":
            return f"{node.calls[detail['role']].spec.name}() to return, for {name}"
    return f"someone to settle whether {name} took effect"


def events_of(steps: Iterable[tuple[Step, Program]], run: RunState) -> Iterator[Event]:
    """The events of a run's steps. An erased step's events keep their types and lose their data."""
    for step, program in steps:
        head = read_head(step.head)
        payloads = iter(read_payload(step.payload).events if step.payload else ())
        ts = to_datetime(head.at)

        def resolve(name: str, program: Program = program) -> Any:
            return program.params[name] if name in program.params else run.snapshot(name)

        for offset, (ticks, code, slot) in enumerate(events.tokens(head.trail)):
            node = program.at(slot) if slot else None
            yield Event(
                run_id=head.run_id,
                seq=head.events + offset,
                tick=head.ticks + ticks,
                ts=ts,
                type=events.TYPES[code],
                node=node.name if node else None,
                payload=plain(next(payloads, {}), resolve) if code.isupper() else {},
                path=node.path if node else None,
                item=events.item_of(slot),
                step=head.seq,
            )
