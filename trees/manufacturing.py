"""Machine monitoring: four agents side by side, five outcomes, and a work order.

Stopping a machine waits for nobody. Starting it again needs the finished repair and a supervisor.
The limits and the failure patterns are invented: take yours from your machines.
"""

from math import dist, hypot, sqrt
from random import Random
from statistics import median
from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt

from bt_decision import Engine, Flow, Guarantee, Wait
from bt_decision.nodes import (
    Action,
    AsyncAction,
    Decide,
    Escalation,
    Finding,
    Rule,
    Signal,
    SignOff,
    parallel,
    selector,
    sequence,
)

# From normal to the most that the machine can bear.
VIBRATION = (2.0, 10.0)  # mm/s
TEMPERATURE = (60.0, 100.0)  # °C
# The vibration and the heat, each from 0 to 1, that came before past failures.
FAILURES = {"worn bearing": (0.7, 0.5), "blocked pipe": (0.1, 0.75), "loose mount": (0.75, 0.05)}
SERVICE_HOURS = 2_000
PRIORITY = {"pause": "now", "escalate": "this shift", "inspect": "this week"}

Grey = Annotated[int, Field(ge=0, le=255)]


class Reading(BaseModel):
    machine: str
    pixels: list[Grey] = Field(min_length=1, description="A line scan across the part.")
    vibration: list[FiniteFloat] = Field(min_length=1, description="Samples in mm/s.")
    temperature: FiniteFloat = Field(description="In °C.")
    load: float = Field(ge=0, le=2, description="1 is the rated load.")
    hours_since_service: NonNegativeInt


class WorkOrder(BaseModel):
    machine: str
    priority: str
    strongest_signal: str


def scaled(value: float, zero_at: float, one_at: float) -> float:
    """Where the value lies between the two, from 0 to 1."""
    return round(min(1.0, max(0.0, (value - zero_at) / (one_at - zero_at))), 2)


def shake_and_heat(vibration: list[float], temperature: float) -> tuple[float, float]:
    rms = hypot(*vibration) / sqrt(len(vibration))
    return scaled(rms, *VIBRATION), scaled(temperature, *TEMPERATURE)


def image_agent(pixels: list[int]) -> Finding[float]:
    """Marks on the surface: 1 once a quarter of the scan stands out from the rest."""
    surface = median(pixels)
    marks = sum(abs(pixel - surface) > 40 for pixel in pixels)
    reasoning = [f"{marks} of {len(pixels)} pixels stand out"]
    return Finding(scaled(marks / len(pixels), 0, 0.25), reasoning=reasoning)


def sensor_agent(vibration: list[float], temperature: float) -> Finding[float]:
    """The worse of vibration and heat."""
    shake, heat = shake_and_heat(vibration, temperature)
    return Finding(max(shake, heat), reasoning=[f"vibration {shake}, heat {heat}"])


def history_agent(vibration: list[float], temperature: float) -> Finding[float]:
    """How like the nearest past failure this is."""
    now = shake_and_heat(vibration, temperature)
    gap, failure = min((dist(now, before), name) for name, before in FAILURES.items())
    likeness = scaled(gap, 0.5, 0)
    return Finding(likeness, reasoning=[f"resembles a {failure}"] if likeness else [])


def context_agent(load: float, hours_since_service: int) -> Finding[float]:
    """The strain that the machine is under, from overload or from an overdue service."""
    overload = scaled(load, 0.9, 1.3)
    overdue = scaled(hours_since_service, SERVICE_HOURS, 2 * SERVICE_HOURS)
    return Finding(max(overload, overdue), reasoning=[f"overload {overload}, overdue {overdue}"])


def issue_work_order(
    machine: str, outcome: str, image: float, sensors: float, history: float, context: float
) -> WorkOrder:
    """Stands in for the maintenance system."""
    findings = {"image": image, "sensors": sensors, "history": history, "context": context}
    strongest = max(findings, key=findings.__getitem__)
    return WorkOrder(machine=machine, priority=PRIORITY[outcome], strongest_signal=strongest)


def alert(machine: str) -> str:
    """This and the two below stand in for the line's controller."""
    return f"amber lamp on {machine}"


def stop(machine: str) -> str:
    return f"{machine} stopped"


def start(machine: str) -> str:
    return f"{machine} started"


policy = selector(
    "policy",
    Rule("at the limit", "sensors >= stop_at", "pause", why="Running on would do damage"),
    Rule(
        "seen before a failure",
        "sensors >= abnormal_at and history >= alike_at",
        "escalate",
        why="These readings came before a failure",
    ),
    Rule(
        "needs a look",
        "max(image, sensors) >= abnormal_at or (sensors >= warn_at and context >= abnormal_at)",
        "inspect",
        why="A reading is abnormal, or a strained machine is drifting",
    ),
    Rule(
        "drifting",
        "max(image, sensors, context) >= warn_at",
        "warn",
        why="Something is outside its normal range",
    ),
    Decide("continue"),
)

stop_and_repair = sequence(
    "stop and repair",
    Action("stop machine", stop, idempotent=True),
    Action("repair order", issue_work_order, key="work_order"),
    AsyncAction("repair", "maintenance", args=["work_order"]),
    SignOff(
        "safe to start",
        options=("approve", "rework"),
        role="supervisor",
        escalate=Escalation("2h", role="plant_manager"),
        ask_again={"rework": AsyncAction("rework", "maintenance", args=["work_order"])},
    ),
    Action("start machine", start, idempotent=True),
)

flow = Flow(
    "manufacturing",
    input=Reading,
    params={"warn_at": 0.3, "abnormal_at": 0.5, "alike_at": 0.7, "stop_at": 0.9},
    root=sequence(
        "monitor",
        parallel(
            "agents",
            Signal("image", image_agent, version="1"),
            Signal("sensors", sensor_agent, version="1"),
            Signal("history", history_agent, version="1"),
            Signal("context", context_agent, version="1"),
        ),
        policy,
    ),
    on={
        "warn": Action("alert operator", alert, idempotent=True),
        "inspect": Action("inspection order", issue_work_order),
        "escalate": Action("maintenance order", issue_work_order),
        "pause": stop_and_repair,
    },
    guarantees=[
        Guarantee("start machine", only_after="repair"),
        Guarantee("start machine", only_after="safe to start"),
    ],
)


def cases(n: int, seed: int = 0) -> list[dict[str, Any]]:
    """Invented readings. A quarter are from a machine in some trouble."""
    random = Random(seed)

    def case() -> dict[str, Any]:
        wear = random.uniform(0.5, 1.4) if random.random() < 0.25 else 0.1
        pixels = [round(random.gauss(180, 5)) for _ in range(12)]
        for place in random.sample(range(12), random.choices((0, 1, 3), (88, 6, 6))[0]):
            pixels[place] = random.randint(20, 90)
        shake = 2 + 8 * wear * random.uniform(0.3, 1)
        return {
            "machine": f"press-{random.randint(1, 12)}",
            "pixels": pixels,
            "vibration": [round(random.gauss(shake, 0.3), 1) for _ in range(4)],
            "temperature": round(60 + 40 * wear * random.random(), 1),
            "load": round(random.triangular(0.5, 1.15, 0.75), 2),
            "hours_since_service": round(random.triangular(0, 3_400, 500)),
        }

    return [case() for _ in range(n)]


def play(engine: Engine, wait: Wait) -> None:
    """A fitter, and a supervisor who sends back a machine that was due for its service."""
    case = engine.get(wait.run_id).blackboard
    if wait.kind == "task":
        engine.complete(wait.id, "serviced" if wait.node == "rework" else "repaired", by="dev")
    elif wait.kind == "human":
        if case["hours_since_service"] > SERVICE_HOURS and "rework" not in case:
            option, reason = "rework", "Service it while it stands"
        else:
            option, reason = "approve", "The trial run was quiet"
        engine.answer(wait.id, option, by="eli", roles=["supervisor"], reason=reason)
