import pytest

from bt_decision.trees.manufacturing import flow

HEALTHY = {
    "machine": "press-1",
    "pixels": [180] * 12,
    "vibration": [2.0, -2.0],
    "temperature": 60,
    "load": 0.8,
    "hours_since_service": 100,
}


@pytest.mark.parametrize(
    ("facts", "outcome", "order"),
    [
        ({}, "continue", None),
        ({"temperature": 73}, "warn", None),
        ({"load": 1.2}, "warn", None),
        ({"pixels": [180] * 9 + [30] * 3}, "inspect", ("this week", "image")),
        ({"temperature": 73, "hours_since_service": 3_500}, "inspect", ("this week", "context")),
        ({"temperature": 94, "vibration": [8.8]}, "inspect", ("this week", "sensors")),
        ({"temperature": 80, "vibration": [7.6, -7.6]}, "escalate", ("this shift", "history")),
        ({"temperature": 96, "vibration": [6.0]}, "pause", ("now", "sensors")),
    ],
)
def test_the_agents_lead_to_one_of_five_outcomes_and_its_work_order(engine, facts, outcome, order):
    run = engine.start(flow, HEALTHY | facts)

    orders = [value for key, value in run.blackboard.items() if key.endswith("order")]
    assert run.proposed == outcome
    assert [(o.priority, o.strongest_signal) for o in orders] == ([order] if order else [])


def test_all_four_agents_start_before_any_reports(engine):
    agents = {"image", "sensors", "history", "context"}
    events = engine.events(engine.start(flow, HEALTHY).id)
    first_report = next(event.seq for event in events if event.type == "signal.generated")
    assert {event.node for event in events if event.seq < first_report} >= agents


def test_a_machine_stops_at_once_and_starts_only_when_repaired_and_signed_off(
    engine, answer, happened
):
    run = engine.start(flow, HEALTHY | {"temperature": 110})
    assert happened(run, "action.executed") == ["stop machine", "repair order"]

    task = engine.claim_task("maintenance", by="fitter")
    assert task.args["work_order"].machine == "press-1"
    run = answer(engine.complete(task.id, "done"), "rework")
    run = engine.complete(engine.claim_task("maintenance", by="fitter").id, "done")
    assert "start machine" not in happened(run, "action.dispatched")

    assert answer(run, "approve").outcome == "pause"
    assert happened(run, "action.executed")[2:] == ["repair", "rework", "start machine"]
