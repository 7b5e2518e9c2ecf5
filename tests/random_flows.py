"""Random flows made of every kind of node, for property tests.

`sources()` draws a flow as Python text, so a failing example can be pasted into a test, and
`build(source)` makes the Flow. `flows()` does both. Each takes a `Case`, which `cases()` draws.
"""

from collections import Counter
from functools import lru_cache
from itertools import count

import py_trees
from hypothesis import strategies as st
from py_trees.common import Access, ParallelPolicy, Status
from pydantic import BaseModel

from bt_decision import Flow, nodes
from bt_decision.errors import FlowError
from bt_decision.nodes import Finding, Judgement

EVENTS = ("paid", "shipped")
QUEUE = "couriers"
ROLES = ("officer", "manager")
OPTIONS = ("approve", "reject", "more")


class Case(BaseModel):
    a: int
    b: int | None = None
    flag: bool = False
    lines: list[int] = []


FIELDS = {
    "a": st.integers(0, 3),
    "b": st.none() | st.integers(0, 3),
    "flag": st.booleans(),
    "lines": st.lists(st.integers(0, 3), max_size=3),
}


def cases():
    return st.fixed_dictionaries(FIELDS)


class Crash(BaseException):
    """Ends a call as the death of its process would, with the effect unrecorded."""


class Effects:
    """What a flow's functions have done to the world, counted by idempotency key."""

    def __init__(self):
        self.done, self.tried = Counter(), Counter()
        self.repeatable = set()
        self.crash_next = False

    def functions(self):
        def act(idempotency_key: str) -> int:
            self.tried[idempotency_key] += 1
            self.done[idempotency_key] += 1
            if self.crash_next:
                self.crash_next = False
                raise Crash
            return 1

        def act_on(a: int, idempotency_key: str) -> int:
            return a + act(idempotency_key)

        def upsert(idempotency_key: str) -> int:
            self.repeatable.add(idempotency_key)
            return act(idempotency_key)

        def flaky(idempotency_key: str) -> int:
            if not self.tried[idempotency_key]:
                self.tried[idempotency_key] += 1
                raise ConnectionError("the line dropped")
            return act(idempotency_key)

        def tell(wait_id: str, idempotency_key: str) -> None:
            act(idempotency_key)

        return {fn.__name__: fn for fn in (act, act_on, upsert, flaky, tell)}


def double(a: int, limit: int) -> int:
    return 2 * a - limit


def total(a: int, b: int) -> int:
    return a + b


def share(a: int) -> float:
    return 1 / a


def broken() -> int:
    raise ConnectionError("the service is down")


def estimate(a: int) -> Finding[int]:
    return Finding(a, confidence=a / 4, model="rule of thumb")


def weigh(a: int) -> Judgement:
    return Judgement(choice=a, reason="It is as large as it is")


def largest(values: list) -> float:
    return max(values)


class Countdown(py_trees.behaviour.Behaviour):
    """RUNNING for some ticks, then SUCCESS unless `flag` is set."""

    def __init__(self, name, ticks):
        super().__init__(name)
        self.left = ticks
        self.board = self.attach_blackboard_client()
        self.board.register_key("flag", Access.READ)

    def update(self):
        if self.left:
            self.left -= 1
            return Status.RUNNING
        return Status.FAILURE if self.board.flag else Status.SUCCESS


def build(source, effects=None):
    names = {
        **globals(),
        **vars(py_trees.behaviours),
        **vars(py_trees.decorators),
        **{name: getattr(nodes, name) for name in nodes.__all__},
        **(effects or Effects()).functions(),
        "RetryOnFailure": py_trees.decorators.Retry,
        "WaitUntil": py_trees.decorators.Condition,
        "Parallel": py_trees.composites.Parallel,
        "ParallelPolicy": ParallelPolicy,
        "OneShotPolicy": py_trees.common.OneShotPolicy,
    }
    return eval(source, names)


LEAVES = (
    *("Condition", "HumanGate", "Action", "Signal", "Rule", "Decide", "AsyncAction", "SignOff"),
    *("Sleep", "WaitEvent", "Boundary", "Aggregate", "Countdown", "Constant"),
)
PARENTS = (
    *("sequence", "selector", "parallel", "Parallel", "Deadline", "Retry", "First", "AtLeast"),
    *("ForEach", "Subtree", "Decorator"),
)
# An "Expiring" rule asks a person to apply or skip it, from 90 minutes after the test clock starts.
AGENTS = ("Plan", "Skill", "Finding", "Expiring")
_MADE_OF = {"Plan": "Signal", "Skill": "Signal", "Finding": "Signal", "Expiring": "Rule"}
_DECORATORS = {
    **dict.fromkeys(("Inverter", "FailureIsSuccess", "SuccessIsFailure", "PassThrough"), ""),
    **dict.fromkeys(("FailureIsRunning", "SuccessIsRunning", "Count"), ""),
    "Repeat": "2",
    "RetryOnFailure": "2",
    "OneShot": "OneShotPolicy.ON_COMPLETION",
    "WaitUntil": "Status.SUCCESS",
}
_TESTS = ("a > 1", "flag", "not flag", "b > 1", "b is None", "a < limit", "a + b < 4", "a >= 0")


class _Writer:
    """Draws the text of one flow. A `place` holds what the nodes above allow."""

    def __init__(self, random, without, racing_signals, agents):
        self.random, self.without, self.racing_signals = random, without, racing_signals
        self.agents = agents
        self.numbers, self.outcomes = count(1), []

    def pick(self, *choices):
        return self.random.choice(choices)

    def sometimes(self, text):
        return text() if self.pick(False, False, False, True) else ""

    def node(self, depth, place):
        banned = {*self.without, *place.get("banned", ())}
        kinds = (*PARENTS, "sequence", "sequence", *LEAVES[:6]) if depth > 0 else LEAVES
        if self.agents:
            kinds += AGENTS if depth > 0 else AGENTS[2:]
        kind = self.pick(*(kind for kind in kinds if not {kind, _MADE_OF.get(kind)} & banned))
        name = f"{kind.lower()}{next(self.numbers)}"
        kind, *arguments = self._write(kind, name, depth - 1, place)
        named = arguments if kind == "Decide" else [repr(name), *arguments]
        return f"{kind}({', '.join(filter(None, named))})"

    def children(self, depth, place, *, in_order=False):
        written, place = [], place | {"keys": place["keys"].copy()}
        for _ in range(self.pick(2, 3, 2, 1)):
            written.append(self.node(depth, place))
            if in_order and written[-1].startswith(("Signal(", "Aggregate(")):
                place["keys"].append(written[-1].split("'")[1])
        return written

    def test(self, place):
        return repr(self.pick(*(f"{key} > 1" for key in place["keys"] * 4), *_TESTS))

    def outcome(self):
        self.outcomes.append(self.pick("approve", "reject"))
        return repr(self.outcomes[-1])

    def _write(self, kind, name, depth, place):
        pick, sometimes = self.pick, self.sometimes

        def child(label=""):
            return label + self.node(depth, place)

        def handler(label):
            return sometimes(lambda: child(f"{label}=")) if depth > -2 else ""

        def racers():
            quiet = () if self.racing_signals else ("Signal", "Aggregate")
            return self.children(depth, place | {"banned": (*place.get("banned", ()), *quiet)})

        match kind:
            case "Condition":
                return kind, self.test(place)
            case "Decide":
                return kind, self.outcome(), pick("override=True", "")
            case "Rule":
                return kind, self.test(place), self.outcome(), pick("override=True", "")
            case "Signal":
                return kind, pick("double", "total", "share"), handler("on_error")
            case "Aggregate":
                signals = (
                    f"Signal('{name}_{fn}', {fn})" for fn in ("double", pick("total", "share"))
                )
                return kind, *signals, pick("by='mean'", "by='vote'", "by=largest")
            case "Action":
                fn = pick("act", "act_on", "upsert, idempotent=True", "flaky", "broken")
                return kind, fn, sometimes(lambda: "once_per='a'"), handler("on_error")
            case "AsyncAction":
                return (
                    *(kind, repr(QUEUE), pick("", "timeout='2h'"), pick("", "args=['a']")),
                    *(pick("", "on_cancel=tell"), pick("", "idempotent=True")),
                    *(
                        sometimes(lambda: "once_per='a'"),
                        handler("on_error"),
                        handler("on_timeout"),
                    ),
                )
            case "HumanGate" | "SignOff":
                again = place | {"banned": (*place.get("banned", ()), "Decide", "Rule")}
                return (
                    *(kind, pick("", "role='officer'"), sometimes(lambda: "quorum=2")),
                    *(pick("", "deadline='3h'"), sometimes(lambda: "notify=tell")),
                    sometimes(lambda: "escalate=Escalation('1h', role='manager')"),
                    sometimes(lambda: "show=['a']"),
                    sometimes(lambda: f"ask_again={{'more': {self.node(-2, again)}}}")
                    if depth > -2
                    else "",
                )
            case "Sleep":
                return kind, pick("'1h'", "'4h'")
            case "WaitEvent":
                return kind, repr(pick(*EVENTS))
            case "Boundary":
                return (
                    kind,
                    self.test(place),
                    child("then=") if depth > -2 and pick(1, 1, 0) else "",
                )
            case "Countdown":
                return kind, pick("1", "0", "2")
            case "Constant":
                return (pick("Success", "Failure"),)
            case "sequence" | "selector":
                children = self.children(depth, place, in_order=kind == "sequence")
                return kind, *children, pick("", "memory=False")
            case "parallel":
                return kind, *self.children(depth, place)
            case "Parallel":
                policy = pick("SuccessOnOne()", "SuccessOnAll(synchronise=False)")
                return kind, f"ParallelPolicy.{policy}", f"[{', '.join(racers())}]"
            case "First":
                return kind, *racers()
            case "AtLeast":
                children = racers()
                return kind, str(min(2, len(children))), *children
            case "Deadline":
                return kind, pick("'2h'", "'5h'"), child(), pick(lambda: "", child)()
            case "Retry":
                return kind, child(), "2", pick("", "'1h'"), handler("on_error")
            case "ForEach":
                item = f"{name}_item"
                each = self.node(depth, place | {"keys": [*place["keys"], item]})
                return kind, "'lines'", each, f"item='{item}'", pick("", "one_at_a_time=True")
            case "Finding":
                return "Signal", "estimate"
            case "Expiring":
                expiry = f"valid_until={pick('2027-01-04T10:30:00Z', '2026-12-31')!r}"
                return "Rule", self.test(place), self.outcome(), expiry, pick("override=True", "")
            case "Skill":
                skill = f"Skill('{name}_work', {child()}, 'chief')"
                return "sequence", f"Judge('{name}_view', 'chief', weigh)", skill
            case "Plan":
                steps = []
                for n in range(pick(2, 3)):
                    work = f"Signal('{name}_{n}', {pick('double', 'total', 'share')}, key='{name}')"
                    if pick(True, False):
                        work = f"sequence('{name}_way{n}', {child()}, {work})"
                    when = sometimes(lambda: f", when={self.test(place)}")
                    steps.append(f"Step({work}, {n}{when})")
                return kind, repr(name), *steps
            case "Subtree":
                return kind, child()
        decorator = pick(*(kind for kind in _DECORATORS if kind not in self.without))
        return decorator, child(), _DECORATORS[decorator]

    def flow(self, depth):
        root = self.children(depth - 1, {"keys": []}, in_order=True)
        after = {"keys": [], "banned": ("Decide", "Rule", "HumanGate")}
        on = [f"{o!r}: {self.node(self.pick(0, 1), after)}" for o in self.outcomes[:1]]
        always = self.sometimes(lambda: f", always={self.node(0, after)}")
        return (
            f"Flow('random', sequence('root', {', '.join(root)}), input=Case, "
            f"params={{'limit': 2}}, on={{{', '.join(on)}}}{always})"
        )


@lru_cache(maxsize=1024)
def _is_accepted(source):
    try:
        return isinstance(build(source), Flow)
    except FlowError:
        return False


def sources(depth=3, without=(), racing_signals=False, agents=False):
    """The text of flows that Flow accepts, with no node of the kinds in `without`.

    Which of two signals wins a race is up to their threads, so by default none is in one.
    `agents` adds the kinds in AGENTS.
    """

    def write(random):
        return _Writer(random, without, racing_signals, agents).flow(random.randint(1, depth))

    # Hypothesis's own choices shrink well but favour the first kinds; a true random is even.
    randoms = st.randoms(use_true_random=True) | st.randoms(use_true_random=False)
    return randoms.map(write).filter(_is_accepted)


def flows(**options):
    return sources(**options).map(build)
