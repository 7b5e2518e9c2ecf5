"""Draw a flow, a run, its traffic and a change. The files go into the current folder."""

from bt_decision import Engine, simulate
from bt_decision.trees import credit
from bt_decision.visualize import draw, save_html

print(draw(credit.flow).save("flow.svg"))

stricter = credit.flow.with_params(reject_at=0.6)
print(draw(stricter, before=credit.flow).save("change.svg"))

report = simulate(credit.flow, credit.cases(1_000), respond={"review": "approve"})
print(draw(credit.flow, traffic=report.traffic).save("traffic.png"))

with Engine(":memory:", credit.flow) as engine:
    large = credit.cases(1)[0] | {"amount": 12_000}
    waiting = engine.start(credit.flow, large, id="A-19")

    save_html(waiting, "run.html", engine)  # One page that steps through the run's ticks.
    print("run.html")
    print(draw(waiting))  # The same tree, for a terminal.
