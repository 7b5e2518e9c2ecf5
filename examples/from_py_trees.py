"""Bring a py_trees tree as it is, and give it a person, a store and a record."""

from tempfile import TemporaryDirectory

from py_trees.behaviour import Behaviour
from py_trees.common import Access, Status
from py_trees.composites import Selector, Sequence
from py_trees.decorators import Inverter
from pydantic import BaseModel

from bt_decision import Engine, Flow
from bt_decision.nodes import Boundary, Decide, HumanGate, selector, sequence


# The tree that you already have. Nothing in it knows of bt_decision.
class Above(Behaviour):
    def __init__(self, name: str, key: str, limit: float) -> None:
        super().__init__(name)
        self.key, self.limit = key, limit
        self.board = self.attach_blackboard_client()
        self.board.register_key(key, Access.READ)

    def update(self) -> Status:
        return Status.SUCCESS if self.board.get(self.key) > self.limit else Status.FAILURE


bad_weather = Selector(
    "bad weather", memory=False, children=[Above("windy", "wind", 10), Above("wet", "rain", 2)]
)
preflight = Sequence(
    "preflight",
    memory=True,
    children=[Above("charged", "battery", 0.6), Inverter("fair weather", bad_weather)],
)


# What you add. The input's fields are the blackboard that the tree reads, one for each run.
class Flight(BaseModel):
    battery: float
    wind: float
    rain: float
    over_people: bool


flow = Flow(
    "drone",
    input=Flight,
    root=sequence(
        "clearance",
        selector("policy", sequence("ready", preflight, Decide("fly")), Decide("stay")),
        Boundary(
            "over people",
            "outcome == 'fly' and over_people",
            then=HumanGate("permit", options=("fly", "stay"), passing=("fly",)),
        ),
    ),
)

if __name__ == "__main__":
    flight = {"battery": 0.9, "wind": 4, "rain": 0, "over_people": True}
    with TemporaryDirectory() as store:
        with Engine(store, flow) as engine:
            print(engine.start(flow, flight | {"wind": 14}, id="F-1"))
            print(engine.start(flow, flight, id="F-2"))

        with Engine(store, flow) as engine:  # As another process would, days later.
            (wait,) = engine.waits()
            engine.answer(wait.id, "fly", by="ana", reason="The square is closed off")
            print(engine.explain("F-2"))
