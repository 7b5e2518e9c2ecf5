"""Ask the ledger with SQL: what was decided, where automation stopped, and what people changed."""

from bt_decision import Engine
from bt_decision.trees import application

QUESTIONS = {
    "What was decided?": """
        select outcome, count(*) as runs, round(avg((input ->> 'risk_score')::double), 2) as risk
        from runs group by all order by runs desc, outcome""",
    "Where did automation stop?": """
        select node as boundary, count(*) as times
        from boundaries group by all order by times desc, boundary""",
    "What did people change?": """
        select node as gate, proposed, answer, count(*) as times
        from human_tasks where answer <> proposed group by all order by times desc, 1, 2, 3""",
}

with Engine(":memory:", application.flow) as engine:
    engine.start_many(application.flow, application.cases(300))
    for wait in engine.waits("human"):
        application.play(engine, wait)

    for question, query in QUESTIONS.items():
        print(question, engine.sql(query), sep="\n", end="\n\n")

    print("The record is intact:", engine.verify().ok)
