"""Small flows, and ways to look at what their runs did."""

from collections import defaultdict

from pydantic import BaseModel

from bt_decision import Flow
from bt_decision.nodes import Action, sequence
from tests.random_flows import Crash

# How long a test waits for another thread before it fails.
PATIENCE = 20


class Order(BaseModel):
    amount: int = 100
    risk: float | None = None
    hold: bool = False
    note: str | None = None
    lines: list[int] = []


def flow_of(*children, name="order", input=Order, **options):
    return Flow(name, sequence("root", *children), input=input, **options)


class Log(list):
    """The names of the effects that were tried, in order, and the idempotency keys of each."""

    def __init__(self):
        self.keys = defaultdict(list)

    def effect(self, name, fails=0, crashes=0):
        def effect(idempotency_key: str) -> None:
            self.append(name)
            self.keys[name].append(idempotency_key)
            if self.count(name) <= crashes:
                raise Crash
            if self.count(name) <= fails:
                raise ConnectionError(f"{name} is down")

        return effect

    def action(self, name, fails=0, crashes=0, **options):
        return Action(name, self.effect(name, fails, crashes), **options)


def wait_of(run, node=None):
    """The run's only wait, or the only one at this node."""
    (wait,) = (wait for wait in run.waits if node in (None, wait.node))
    return wait


def waiting_at(run):
    return [wait.node for wait in run.waits]


def events_of(engine, run, type, node=None):
    return [e for e in engine.events(run.id) if e.type == type and node in (None, e.node)]


def ticked(engine, run):
    return {event.node for event in events_of(engine, run, "node.started")}


def approve(engine, run, node=None, by="ana", **options):
    return engine.answer(wait_of(run, node).id, "approve", by, **options)
