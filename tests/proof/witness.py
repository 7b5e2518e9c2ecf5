"""Random runs on the live engine, and what their events show that no proof may deny.

For a long hunt: `python -m tests.proof.witness FIRST_SEED LAST_SEED [rough]`.
"""

import sys
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import count
from random import Random

from bt_decision import BTError, Engine, Flow, Guarantee, check
from bt_decision.analysis.proof import prove_all
from bt_decision.analysis.proof.budget import Budget
from bt_decision.analysis.proof.proving import _Claim, _named
from bt_decision.analysis.proof.sketch import Sketch
from bt_decision.errors import FlowError
from tests.random_flows import EVENTS, ROLES, Crash, Effects, build
from tests.support import Clock

ASSUMPTIONS = {
    None: lambda facts: True,
    "a > 1": lambda facts: facts["a"] > 1,
    "a < limit": lambda facts: facts["a"] < 2,
    "flag": lambda facts: facts["flag"],
    "not flag and a != 0": lambda facts: not facts["flag"] and facts["a"] != 0,
    "b is None": lambda facts: facts["b"] is None,
    "b > 1": lambda facts: (facts["b"] or 0) > 1,
    "outcome is None": lambda facts: facts["outcome"] is None,
}
_TESTS = (
    *("a > 1", "a <= 1", "a == 2", "a in (0, 3)", "0 < a < 3", "limit > a", "flag", "not flag"),
    *("b > 1", "b is None", "b is not None and b > 1", "b is None or b <= 1", "a > b", "b >= a"),
    *("a * 2 > 3", "flag or a > 1", "flag and a > 1", "outcome is None", "outcome == 'approve'"),
)
_WORK = ("Signal", "Action", "AsyncAction", "Sleep", "WaitEvent")
_TICKS = ("node.started", "node.resumed")


class Writer:
    """Flows that are dense in gates and guards, so that many of their guarantees hold."""

    def __init__(self, random):
        self.pick, self.numbers, self.keys = lambda *choices: random.choice(choices), count(), []

    def test(self):
        return repr(
            self.pick(*_TESTS, *(f"{key} {op}" for key in self.keys for op in ("> 1", "< 2")))
        )

    def node(self, depth, deciding=True):
        pick, name = self.pick, f"n{next(self.numbers)}"

        def child():
            return self.node(depth - 1, deciding)

        def children():
            return ", ".join(child() for _ in range(pick(2, 2, 3)))

        def maybe(label):
            return f"{label}={child()}, " if depth > -1 and pick(0, 0, 1) else ""

        def gate():
            kind = pick("HumanGate", "SignOff") if deciding else "SignOff"
            again = f"ask_again={{'more': {self.node(-1, False)}}}, " if depth > -1 else ""
            options = pick("", "deadline='3h', "), pick("", "", "show=['a'], "), pick("", "", again)
            return f"{kind}('{name}', {''.join(options)}quorum={pick(1, 1, 2)})"

        def signal():
            self.keys.append(name)
            return f"Signal('{name}', {pick('double', 'total', 'share')}, {maybe('on_error')})"

        def decision():
            return f"{pick('approve', 'reject')!r}, override={pick(True, False)}"

        def plan():
            key = f"key='{name}k'"
            steps = [
                f"Step(Signal('{name}x', {pick('share', 'total')}, {key}), when={self.test()})",
                f"Step(sequence('{name}s', {child()}, Signal('{name}y', double, {key})), 2)",
                f"Step({pick('Action', 'Signal')}('{name}z', share, args={{'a': '{name}k'}}))",
            ]
            return f"Plan('{name}', '{name}z', {', '.join(steps)})"

        leaves = [
            *[gate, lambda: f"Condition('{name}', {self.test()})"] * 3,
            signal,
            lambda: f"Action('{name}', {pick('act', 'act_on', 'flaky')}, {maybe('on_error')})",
            lambda: f"AsyncAction('{name}', 'couriers', '2h', {maybe('on_timeout')})",
            lambda: pick(f"Sleep('{name}', '1h')", f"WaitEvent('{name}', 'paid')"),
            lambda: pick(f"Countdown('{name}', 1)", f"Boundary('{name}', {self.test()})"),
        ]
        if deciding:
            expiry = pick("", "", ", valid_until='2027-01-04T10:00+00:00'")
            leaves += [
                lambda: f"Decide({decision()}, name='{name}')",
                lambda: f"Rule('{name}', {self.test()}, {decision()}{expiry})",
            ] * 2
        decorator = pick(
            *("Inverter({})", "FailureIsSuccess({})", "FailureIsRunning({})", "Count({})"),
            *("Repeat({}, 2)", "Repeat({}, 5)", "RetryOnFailure({}, 2)", "Subtree({})"),
            *("OneShot({}, OneShotPolicy.ON_COMPLETION)", "WaitUntil({}, Status.SUCCESS)"),
        )
        race = pick("SuccessOnOne()", "SuccessOnAll(False)", "SuccessOnAll()", "SuccessOnAll()")
        parents = [
            *[
                lambda: f"sequence('{name}', {children()}, memory={pick(True, True, False)})",
                lambda: f"selector('{name}', {children()}, memory={pick(True, True, False)})",
                lambda: f"Boundary('{name}', {self.test()}, then={child()})",
            ]
            * 3,
            lambda: f"Parallel('{name}', ParallelPolicy.{race}, [{children()}])",
            lambda: f"AtLeast('{name}', {pick(1, 2)}, {children()})",
            lambda: f"Deadline('{name}', '2h', {child()}, {maybe('on_timeout')})",
            lambda: f"Retry('{name}', {child()}, 2, {pick(None, '1h')!r}, {maybe('on_error')})",
            lambda: (
                f"ForEach('{name}', 'lines', {child()}, item='{name}i', "
                f"one_at_a_time={pick(True, False)})"
            ),
            lambda: decorator.format(f"'{name}', {child()}"),
            plan,
        ]
        return pick(*(parents + leaves[:8] if depth > 0 else leaves))()

    def flow(self):
        depths = self.pick((1, 1), (2, 0), (0, 2), (0, 1, 0), (1, 1, 0), (2, 1))
        first = self.pick("", "selector('p', Rule('r', 'a == 3', 'reject'), Decide('approve')), ")
        root = first + ", ".join(map(self.node, depths))
        on = (
            f"'approve': {self.node(self.pick(0, 1), False)}"
            if "'approve'," in root or first
            else ""
        )
        always = self.pick("None", self.node(0, False))
        return (
            f"Flow('random', sequence('root', {root}, memory={self.pick(True, True, False)}), "
            f"input=Case, params={{'limit': 2}}, on={{{on}}}, always={always})"
        )


def rough_contradictions(source, seed, runs=8, tally=None):
    """The same for the rough look alone, with one or two nodes named so that most is blurred."""
    random, flow, tally = Random(seed), build(source), Counter() if tally is None else tally
    seen = Seen(flow)
    for events in histories(source, random, runs):
        seen.read(events)
    for path in sorted({path for path, _ in seen.before}):
        broken = [claim for claim in seen.broken_claims() if claim.node == path]
        for other in (None, random.choice(sorted(seen.nodes))):
            sketch = Sketch(flow, Budget(10_000))
            claims = [
                _Claim(sketch, Guarantee(path, other or [], claim.assuming or "limit == 2"))
                for claim in broken
                if other is None or other in claim.only_after
            ]
            sketch.watch(_named(claims))
            for claim in claims if sketch.blurs else ():
                tally["rough"] += 1
                if claim.is_ruled_out(claim.after, 3_000):
                    yield f"Roughly holds: {claim}"


def source_for(seed):
    random = Random(seed)
    while True:
        with suppress(FlowError):
            source = Writer(random).flow()
            build(source)
            return source


def _case(random):
    return {
        "a": random.randint(0, 3),
        "b": random.choice((None, None, 0, 2, 3)),
        "flag": random.random() < 0.5,
        "lines": [random.randint(0, 3) for _ in range(random.randint(0, 3))],
    }


def _act(engine, run, random, clock, effects):
    """One thing that the world might do to a run."""
    waits = [wait for wait in run.waits if wait.kind in ("human", "task", "effect")]
    move = random.choice(("wait", "wait", "wait", "provide", "provide", "time", "retry", "event"))
    if move == "wait" and waits:
        wait = random.choice(waits)
        if wait.kind == "human":
            option = random.choice((wait.options[0], wait.options[0], *wait.options))
            engine.answer(wait.id, option, by=f"p{random.random()}", roles=ROLES)
        elif wait.kind == "effect":
            engine.settle(wait.id, happened=random.random() < 0.5, by="ops")
        elif random.random() < 0.7:
            engine.complete(wait.id, 2)
        else:
            engine.fail(wait.id, "no courier")
    elif move == "provide":
        name, value = random.choice(list(_case(random).items()))
        engine.provide(run.id, {name: value}, by="clerk")
    elif move == "event":
        effects.crash_next = random.random() < 0.2
        engine.send(run.id, EVENTS[0], 2)
    elif move != "time" and run.status == "error":
        engine.retry(run.id, by="ops")
    else:
        clock.advance(hours=random.choice((0, 1, 2)))
        engine.sweep()


def histories(source, random, runs):
    effects = Effects()
    flow = build(source, effects)
    for number in range(runs):
        clock = Clock()
        with Engine(":memory:", flow, clock=clock, lease="10m") as engine:
            effects.crash_next = False
            run = engine.start(flow, _case(random), id=f"R{number}")
            for _ in range(20):
                if run.status in ("completed", "failed"):
                    break
                with suppress(BTError, Crash):
                    _act(engine, run, random, clock, effects)
                run = engine.get(run.id)
            yield engine.events(run.id)


class Seen:
    """For each node and assumption, the sets of nodes that had succeeded whenever the node ran."""

    def __init__(self, flow: Flow):
        self.nodes = {node.path: node for node in flow.program.nodes}
        self.before = defaultdict(set)
        self.held = set()
        signals = [node for node in self.nodes.values() if node.kind == "Signal"]
        self.signal = next((n for n in signals if n.key == n.name), None)
        self.assumptions = ASSUMPTIONS.copy()
        if self.signal:
            self.assumptions[f"{self.signal.key} > 1"] = lambda facts: facts.get("signal", 0) > 1

    def read(self, events):
        facts, passed, finished, recovered, keys = {"outcome": None}, set(), set(), set(), set()
        values = {}
        for event in events:
            kind, place, node = event.type, (event.path, event.item), self.nodes.get(event.path)
            if kind in ("flow.started", "facts.provided"):
                facts |= event.payload["input"]
            elif kind in ("decision.made", "decision.withdrawn"):
                facts["outcome"] = event.payload["outcome"] if kind == "decision.made" else None
            elif kind == "flow.restarted":
                passed = {one for one in passed if self.nodes[one[0]].has_effect}
                facts.pop("signal", None)
            elif kind == "signal.generated":
                recovered.discard(place)
                values[node] = event.payload["value"]
            elif kind == "action.executed":
                recovered.discard(place)
            elif kind == "node.recovering":
                recovered.add(place)
            elif kind == "node.succeeded":
                finished.add(place)
                passed |= {place} - recovered
                if node is self.signal and place not in recovered:
                    facts["signal"] = values[node]
            elif kind in ("human_gate.assigned", "node.failed"):
                passed.discard(place)
            elif kind in ("condition.met", "boundary.triggered"):
                self.held.add(event.path)
            if kind == "node.succeeded" and node.kind in ("Retry", "Deadline"):
                recovered.discard(place)
            if kind in _TICKS and node.kind in _WORK:
                runs = kind == "node.started" and place not in finished | recovered
            elif kind == "action.dispatched":
                runs = event.payload["key"] not in keys
                keys.add(event.payload["key"])
            else:
                runs = kind in _TICKS
            if runs:
                self._note(event, facts, passed)

    def _note(self, event, facts, passed):
        node = self.nodes[event.path]

        def counts(path, item):
            """Inside a ForEach, only the same item's success counts."""
            other = self.nodes[path]
            loops = [n for n in other.ancestors() if n.kind == "ForEach" and n.contains(node)]
            shared = len([loop for loop in loops if loop is not node])
            return item[:shared] == event.item[:shared]

        earlier = frozenset(path for path, item in passed if counts(path, item))
        for assumption, is_true in self.assumptions.items():
            if is_true(facts):
                self.before[event.path, assumption].add(earlier)

    def broken_claims(self):
        """For each node and assumption, the claims with most alternatives that a run has broken."""
        for (path, assumption), sets in self.before.items():
            for earlier in sets:
                if not any(other < earlier for other in sets):
                    yield Guarantee(path, sorted(self.nodes.keys() - earlier), assumption)


def contradictions(source, seed, runs=8, tally=None):
    """What the prover claims about a flow that one of its random runs shows to be false."""
    random, flow, tally = Random(seed), build(source), Counter() if tally is None else tally
    seen = Seen(flow)
    for events in histories(source, random, runs):
        seen.read(events)
    claims = list(seen.broken_claims())
    # With few nodes named, the prover follows fewer of them one by one.
    narrow = [Guarantee(c.node, random.choice(c.only_after), c.assuming) for c in claims]
    for batch in (claims, *([claim] for claim in random.sample(narrow, min(2, len(narrow))))):
        for proof in prove_all(flow, batch, budget=10_000):
            tally[proof.verdict] += 1
            if proof.holds:
                yield str(proof)
            elif proof.verdict == "unknown":
                break
    reached = {path for path, _ in seen.before}
    for problem in check(flow, budget=10_000):
        tally[problem.code] += 1
        wrong = reached if problem.code == "unreachable" else seen.held
        if problem.code in ("unreachable", "shadowed", "never_holds") and problem.node in wrong:
            yield str(problem)


if __name__ == "__main__":
    totals = Counter()
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        text = source_for(number)
        hunt = rough_contradictions if "rough" in sys.argv else contradictions
        if found := list(hunt(text, number, 20, totals)):
            print(number, text, *found[:2], "", sep="\n", flush=True)
    print(totals)
