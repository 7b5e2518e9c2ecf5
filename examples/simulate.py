"""Try a flow before it is deployed: model its people and services, then move a threshold."""

from bt_decision import Person, Service, simulate
from bt_decision.trees import fraud

cases = fraud.cases(1_000)
world = {
    "external_check": Service("clear", delay=("5s", "2m"), fails=0.05),
    "human_review": Person({"approve": 7, "reject": 3}, delay=("10m", "8h"), silent=0.05),
}

print(simulate(fraud.flow, cases, world, seed=1))

for limit in (0.65, 0.75, 0.85):
    report = simulate(fraud.flow.with_params(review_above=limit), cases, world, seed=1)
    print(f"Review above {limit}: {report.reviews} reviews, {report.counts['hold']} held")
