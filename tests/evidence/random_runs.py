"""Random flows of every node kind, and random histories for their runs."""

import time
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from itertools import count
from random import Random

from py_trees import decorators
from py_trees.behaviour import Behaviour
from py_trees.common import Access, Status
from pydantic import BaseModel

from bt_decision import BTError, Engine, Flow
from bt_decision import nodes as n
from bt_decision.errors import FlowError


class Tier(Enum):
    GOLD = "gold"
    PLAIN = "plain"


class Case(BaseModel):
    amount: int
    tier: Tier = Tier.GOLD
    price: Decimal = Decimal("1.10")
    income: int | None = None
    lines: list[int] = [1, 2]
    essay: str = ""


class Counter(Behaviour):
    def __init__(self, name, needs):
        super().__init__(name)
        self.needs, self.seen = needs, 0
        self.board = self.attach_blackboard_client()
        self.board.register_key("tally", Access.WRITE)

    def update(self):
        self.seen += 1
        self.board.tally = self.seen
        return Status.SUCCESS if self.seen >= self.needs else Status.RUNNING


class Maker:
    """Two makers with one seed and different `variant`s give two versions of one flow."""

    def __init__(self, rng, variant=0):
        self.rng, self.variant, self.numbers = rng, variant, count()

    def signal(self):
        kind, calls = self.rng.randrange(6), count()

        def judge(amount: int, tier: Tier, essay: str) -> Tier:
            if kind == 0 and next(calls) % 3 != 2:
                raise RuntimeError("the model is down")
            if kind == 1:
                time.sleep(0.002)
            return {2: tier, 3: essay + "!"}.get(kind, amount % 7)

        return n.Signal(self.name(), judge)

    def name(self):
        return f"n{next(self.numbers)}"

    def effect(self):
        flaky, calls = self.rng.random() < 0.25, count()

        def act(amount: int) -> int:
            if flaky and next(calls) % 2 == 0:
                raise RuntimeError("the bank is down")
            return amount

        return act

    def leaf(self):
        rng, name = self.rng, self.name()
        once_per = rng.choice([None, "amount"])
        limit = rng.choice([2, 5]) + self.variant
        return rng.choice(
            [
                self.signal,
                self.signal,
                self.signal,
                lambda: n.Condition(name, rng.choice([f"amount > {limit}", "income > 1"])),
                lambda: n.Condition(name, "tier == 'gold' and price < 2 and len(essay) >= 0"),
                lambda: n.Rule(name, f"amount < {limit}", "approve"),
                lambda: n.Action(name, self.effect(), rng.random() < 0.5, once_per),
                lambda: n.AsyncAction(
                    name, "queue", "2h", once_per=once_per, on_cancel=self.effect()
                ),
                lambda: n.HumanGate(
                    name,
                    quorum=rng.choice([1, 2]),
                    deadline="3h",
                    notify=rng.choice([None, self.effect()]),
                    escalate=n.Escalation("1h"),
                ),
                lambda: n.SignOff(name),
                lambda: n.WaitEvent(name, "ping"),
                lambda: n.Sleep(name, "1h"),
                lambda: Counter(name, rng.randint(1, 3)),
                lambda: n.Aggregate(name, self.signal(), self.signal()),
                lambda: n.Aggregate(name, self.signal(), by=lambda values: len(values)),
            ]
        )()

    def tree(self, depth):
        rng, name = self.rng, self.name()
        if depth == 0 or rng.random() < 0.15:
            return self.leaf()

        def one():
            return self.tree(depth - 1)

        def some():
            return [one() for _ in range(rng.randint(2, 3))]

        return rng.choice(
            [
                lambda: n.sequence(name, *some()),
                lambda: n.sequence(name, *some(), memory=False),
                lambda: n.selector(name, *some(), memory=rng.random() < 0.5),
                lambda: n.parallel(name, *some()),
                lambda: n.First(name, *some()),
                lambda: n.AtLeast(name, 2, *some()),
                lambda: n.Boundary(name, "amount > 3", then=one()),
                lambda: n.Deadline(name, "90m", one(), on_timeout=rng.choice([None, self.leaf()])),
                lambda: n.Retry(name, one(), backoff=rng.choice([None, "10m"])),
                lambda: n.ForEach(name, "lines", one(), item=f"item_{name}"),
                lambda: n.Subtree(name, one()),
                lambda: decorators.Repeat(name, one(), 2),
                lambda: decorators.FailureIsSuccess(name, one()),
            ]
        )()

    def flow(self):
        while True:
            with suppress(FlowError):
                root = n.sequence("root", self.tree(self.rng.randint(1, 3)), n.Decide("approve"))
                on = {"approve": n.Action("finish", self.effect())}
                return Flow("random", root, Case, {"variant": self.variant}, on)


def random_case(rng):
    return {"amount": rng.randint(1, 8), "essay": rng.choice(["", "long " * 1000])}


def disturb(rng, engine: Engine, run_id, clock, next_version):
    """One thing that the outside world might do to a run. Refusals are part of its history."""
    run, who = engine.get(run_id), rng.choice(["ana", "bo", "chi"])
    moves = [
        lambda: (clock.advance(minutes=rng.choice([11, 61, 200])), engine.sweep()),
        engine.sweep,
        lambda: engine.provide(run_id, {"income": rng.randint(0, 5)}),
        lambda: engine.provide(run_id, random_case(rng) | {"lines": [3] * rng.randint(0, 3)}),
        lambda: engine.send(run_id, "ping", rng.choice([1, "long " * 1000])),
    ]
    if rng.random() < 0.3:
        moves += [lambda: engine.cancel(run_id), lambda: engine.migrate(next_version, [run_id])]
    if run.status == "error":
        moves += [lambda: engine.retry(run_id)] * 4
    for wait in run.waits:
        if wait.kind == "human":
            option = rng.choice(["approve"] * 5 + ["reject", "maybe"])
            moves += [lambda w=wait, o=option: engine.answer(w.id, o, by=who)] * 3
            moves += [lambda w=wait: engine.claim(w.id, who)]
            moves += [lambda w=wait: engine.reassign(w.id, who, by="boss")]
        elif wait.kind == "task":
            moves += [lambda w=wait: engine.complete(w.id, 7)] * 2
            moves += [
                lambda w=wait: engine.fail(w.id, "no"),
                lambda w=wait: engine.claim(w.id, who),
            ]
        elif wait.kind == "effect":
            happened = rng.random() < 0.5
            moves += [lambda w=wait, h=happened: engine.settle(w.id, happened=h, by=who)] * 3
    with suppress(BTError):
        rng.choice(moves)()


def random_history(seed, store, clock, runs=3, moves=10):
    """Fill a store. Some moves come from a process that has none of the flow's code."""
    flow, next_version = (Maker(Random(seed), variant).flow() for variant in (0, 1))
    rng, ids = Random(seed), [f"{seed}-{number}" for number in range(runs)]
    with Engine(store, flow, clock=clock) as full, Engine(store, clock=clock) as bare:
        for run_id in ids:
            full.start(flow, random_case(rng), id=run_id)
        for _ in range(runs * moves):
            engine = bare if rng.random() < 0.3 else full
            later = next_version if engine is full else Flow.from_stored(next_version.stored)
            disturb(rng, engine, rng.choice(ids), clock, later)
    return ids
