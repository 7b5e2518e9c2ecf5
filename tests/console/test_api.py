from decimal import Decimal
from urllib.parse import quote

import pytest

from bt_decision.visualize.console.bodies import MOST_CASES, Run, Started
from tests.console.lending import LARGE, OUTAGES, credit


def start(client, key=None, flow="credit", case=LARGE, **more):
    headers = {"Idempotency-Key": key} if key else {}
    return client.post("/api/runs", json={"flow": flow, "case": case, **more}, headers=headers)


def start_many(client, cases, headers=None, **more):
    body = {"flow": "credit", "cases": cases, **more}
    return client.post("/api/runs/batch", json=body, headers=headers)


def test_whoever_starts_a_run_is_its_starter_and_cannot_answer_it(service):
    ana = service("ana", "start", "answer", roles=["officer"])
    wait = start(ana).json()["waits"][0]["id"]
    refused = ana.post(f"/api/waits/{wait}/answer", json={"option": "approve"})
    assert refused.status_code == 403 and "whoever starts a run" in refused.json()["message"]


def test_a_key_starts_one_run_for_each_sender(service):
    web, shop = service("web", "start"), service("shop", "start")
    first = start(web, "k1").json()
    assert start(web, "k1").json() == first
    assert start(shop, "k1").json()["id"] != first["id"]
    assert start(web, "k1", case=LARGE | {"amount": 1}).json()["error"] == "conflict"
    assert start(web, "k1", flow="terms").status_code == 409


def test_a_starter_sees_how_its_own_runs_stand_and_no_data(service):
    web, shop = service("web", "start"), service("shop", "start")
    start(web, id="A")
    run = web.get("/api/runs/A").json()
    assert run["status"] == "waiting" and "blackboard" not in run and "facts" not in run["waits"][0]
    assert shop.get("/api/runs/A").status_code == 403


def test_starting_anothers_id_tells_a_starter_nothing_about_that_run(engine, service):
    web, shop = service("web", "start"), service("shop", "start")
    first = start(web, id="A").json()
    replies = [
        start(shop, id="A"),
        start(shop, id="A", case=LARGE | {"months": 1}),
        start_many(shop, [LARGE | {"ref": "B"}, LARGE | {"ref": "A"}], id_field="ref"),
    ]
    taken = {"error": "conflict", "message": 'The id "A" is taken. Give the case another.'}
    assert [(reply.status_code, reply.json()) for reply in replies] == [(409, taken)] * 3
    assert [wait.run_id for wait in engine.waits()] == ["A"]
    assert start(web, id="A").json() == first
    assert start(service("auditor", "start", "read"), id="A").json()["status"] == "waiting"


def test_a_batch_starts_each_case_once_in_order_with_the_sender_as_starter(engine, service):
    ana = service("ana", "start", "answer", roles=["officer"])
    cases = [LARGE | {"ref": "batch"}, {"ref": 7, "amount": 100, "months": 99}]
    reply = start_many(ana, cases, id_field="ref").json()
    assert Started.model_validate(reply).model_dump(mode="json") == reply
    assert [(run["id"], run["status"], run["outcome"]) for run in reply["items"]] == [
        ("batch", "waiting", None),
        ("7", "completed", "reject"),
    ]
    assert start_many(ana, cases, id_field="ref").json() == reply
    assert engine.sql("select count(*) from runs").fetchone() == (2,)
    assert ana.get("/api/runs/batch").json()["status"] == "waiting"
    assert ana.post("/api/waits/batch:1/answer", json={"option": "approve"}).status_code == 403


@pytest.mark.parametrize(
    ("cases", "more", "said"),
    [
        ([LARGE, {"amount": -1, "months": 1}], {}, "Case 1"),
        ([{}, LARGE, {}], {}, "Case 2"),
        ([LARGE], {"id_field": "ref"}, 'no "ref"'),
        ([LARGE] * (MOST_CASES + 1), {}, "at most 1000"),
        ([LARGE], {"headers": {"Idempotency-Key": "k1"}}, "id_field"),
    ],
)
def test_a_bad_batch_starts_nothing(engine, service, cases, more, said):
    reply = start_many(service("web", "start"), cases, **more)
    assert reply.status_code == 422 and said in reply.json()["message"]
    assert engine.waits() == []


def test_a_batch_names_the_ids_that_are_someone_elses(engine, service):
    cases = [{**LARGE, "ref": ref} for ref in "ABC"]
    engine.start_many("credit", cases[1:], "ref")
    said = start_many(service("web", "start"), cases, id_field="ref").json()["message"]
    assert "2 cases" in said and '"B"' in said and '"C"' in said


@pytest.mark.parametrize("run_id", [True, 1.0])
def test_an_id_is_text_or_a_whole_number_alone_as_in_a_batch(engine, service, run_id):
    web = service("web", "start")
    assert start(web, id=run_id).status_code == 422
    assert start_many(web, [LARGE | {"ref": run_id}], id_field="ref").status_code == 422
    assert engine.waits() == []


def test_a_changed_case_in_a_batch_is_a_conflict_and_the_others_start(engine, service):
    web = service("web", "start")
    start(web, id="A")
    cases = [LARGE | {"ref": "A", "months": 1}, LARGE | {"ref": "B"}]
    reply = start_many(web, cases, id_field="ref")
    assert reply.status_code == 409 and "1 did not start" in reply.json()["message"]
    assert engine.get("B").status == "waiting"


def test_an_older_version_cannot_be_chosen(engine, service):
    engine.start(credit, LARGE)
    stricter = credit.with_params(reject_at=0.1)
    engine.start(stricter, LARGE)
    web = service("web", "start")
    assert start(web, flow=credit.version).status_code == 404
    assert start(web).json()["version"] == stricter.version


def test_who_answers_comes_from_the_token_alone(engine, service):
    engine.start("credit", LARGE, id="A")
    eve, ana = service("eve", "answer"), service("ana", "answer", roles=["officer"])
    for claim in ({"by": "ana"}, {"roles": ["officer"]}):
        assert (
            eve.post("/api/waits/A:1/answer", json={"option": "reject"} | claim).status_code == 422
        )
    assert eve.post("/api/waits/A:1/answer", json={"option": "reject"}).status_code == 403
    assert eve.get("/api/waits/A:1").status_code == 403
    for _ in range(2):
        assert (
            ana.post("/api/waits/A:1/answer", json={"option": "reject"}).json()["outcome"]
            == "reject"
        )
    assert engine.explain("A").decided_by == ["ana"]
    changed = ana.post("/api/waits/A:1/answer", json={"option": "approve"})
    assert (changed.status_code, changed.json()["error"]) == (409, "wait_answered")


def test_an_answer_to_facts_that_have_changed_is_refused(engine, service):
    engine.start("credit", LARGE, id="A")
    ana = service("ana", "answer", roles=["officer"])
    wait = ana.get("/api/waits").json()["items"][0]
    assert wait["facts"]["amount"] == 12_579
    service("crm", "work").post("/api/runs/A/facts", json={"facts": {"applicant": "Mori"}})
    late = ana.post("/api/waits/A:1/answer", json={"option": "reject", "seen": wait["seen"]})
    assert late.status_code == 409 and engine.get("A").status == "waiting"


def test_a_service_claims_and_completes_a_task_and_sends_an_event(engine, service):
    engine.start("shipping", LARGE, id="S")
    depot, rival = service("depot", "work"), service("rival", "work")
    assert service("ana", "answer").post("/api/waits/S:1/claim").status_code == 403
    assert len(depot.get("/api/waits?queue=depot").json()["items"]) == 1
    task = depot.post("/api/queues/depot/claim").json()
    assert task["id"] == "S:1" and task["idempotency_key"]
    assert depot.post("/api/waits/S:1/claim").status_code == 200
    assert rival.post("/api/waits/S:1/claim").status_code == 409
    assert rival.post("/api/queues/depot/claim").json() is None
    assert depot.post("/api/waits/S:1/renew").status_code == 204
    for _ in range(2):
        assert depot.post("/api/waits/S:1/complete", json={"result": 3}).status_code == 200
    for _ in range(2):
        paid = {"json": {"event": "paid"}, "headers": {"Idempotency-Key": "p1"}}
        assert depot.post("/api/runs/S/events", **paid).json()["outcome"] == "shipped"
    assert engine.get("S").blackboard["pack"] == 3


def test_a_task_can_be_given_back_or_failed(engine, service):
    engine.start("shipping", LARGE, id="S")
    depot = service("depot", "work")
    depot.post("/api/waits/S:1/claim")
    wait = depot.post("/api/waits/S:1/release").json()["waits"][0]
    assert wait["claimed_by"] is None
    assert (
        depot.post(f"/api/waits/{wait['id']}/fail", json={"error": "x"}).json()["status"] == "error"
    )


def test_a_result_cannot_pass_a_gate(engine, service):
    engine.start("credit", LARGE, id="A")
    depot = service("depot", "work", roles=["officer"])
    assert depot.post("/api/waits/A:1/complete", json={"result": "approve"}).status_code == 422
    assert depot.post("/api/waits/A:1/claim").status_code == 403


def test_an_operator_retries_and_cancels(engine, service):
    OUTAGES.add(51)
    engine.start("credit", LARGE, id="A")
    OUTAGES.clear()
    ops = service("ops", "operate")
    assert ops.post("/api/runs/A/retry").json()["status"] == "waiting"
    assert ops.post("/api/runs/A/cancel", json={"reason": "Twice"}).json()["status"] == "cancelled"
    assert engine.explain("A").decisive.detail == 'ops: "Twice"'


def test_an_amount_keeps_every_digit(engine, service):
    body = '{"flow":"credit","id":"A","case":{"amount":1,"months":1,"price":12345678901234567.89}}'
    service("web", "start").post(
        "/api/runs", content=body, headers={"Content-Type": "application/json"}
    )
    assert engine.get("A").blackboard["price"] == Decimal("12345678901234567.89")


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"\xff",
        b"[" * 100_000,
        b'{"flow": "credit", "case": {"amount": NaN}}',
        b'{"flow": "credit", "case": {"amount": 1e999, "months": 1}}',
        b'{"flow": "credit", "case": {"amount": -1, "months": 1}}',
        b'{"flow": "credit", "case": {"applicant": "\\ud800"}}',
        b'{"flow": "credit", "id": "a\\u0000", "case": {"amount": 1, "months": 1}}',
    ],
    ids=range(9),
)
def test_a_bad_body_gets_a_clear_error(service, body):
    headers = {"Content-Type": "application/json"}
    reply = service("web", "start").post("/api/runs", content=body, headers=headers)
    assert (reply.status_code, reply.json()["error"]) == (422, "invalid_input")


@pytest.mark.parametrize("run_id", [".", ".."])
def test_an_id_that_no_url_can_name_is_refused(engine, service, run_id):
    web, case = service("web", "start"), {**LARGE, "ref": run_id}
    alone = web.post("/api/runs", json={"flow": "credit", "case": LARGE, "id": run_id})
    for reply in (alone, start_many(web, [{**LARGE, "ref": "A"}, case], id_field="ref")):
        assert reply.status_code == 422 and "no URL can name it" in reply.json()["message"]
    assert engine.waits() == []
    bad, good = engine.start_each("credit", [(run_id, LARGE), ("B", LARGE)])
    assert "no URL can name it" in str(bad.error) and good.run.status == "waiting"


@pytest.mark.parametrize(
    "run_id",
    [
        *("2027/01/events", "a%2Fb", "申請 1?x#y", "a:1", "a/../b", "../", "/", "%2F", "%2e%2e"),
        *("...", "?", "#", "%", "a ", " a", ". ", "a\\..\\b", "a;b", "a+b"),
    ],
)
def test_any_id_can_be_addressed(engine, service, run_id):
    engine.start("credit", LARGE, id=run_id)
    ana, path = service("ana", "read", "answer", roles=["officer"]), quote(run_id, safe="")
    assert ana.get(f"/api/runs/{path}").json()["id"] == run_id
    assert ana.post(f"/api/waits/{path}:1/answer", json={"option": "reject"}).status_code == 200
    assert ana.get(f"/api/runs/{path}/explanation").json()["outcome"] == "reject"
    assert ana.get(f"/runs/{path}/timeline").status_code == 200


@pytest.mark.parametrize("path", ["/api/runs", "/api/waits"])
def test_pages_of_a_list_have_each_row_once(engine, service, clock, path):
    for number in range(7):
        engine.start("credit" if number % 2 else "terms", LARGE, id=f"A_{number}")
        clock.advance(minutes=number % 2)
    reader, seen, after = service("auditor", "read"), [], None
    while after is not None or not seen:
        page = reader.get(path, params={"limit": 2, "after": after or ""}).json()
        seen, after = seen + [row["id"] for row in page["items"]], page["next"]
    assert len(seen) == len(set(seen)) == 7
    for cursor in ("x", "_", "9" * 30 + "_1_a:1", "1_1_a:b"):
        assert reader.get(path, params={"after": cursor}).status_code in (200, 422)


@pytest.mark.parametrize(
    "query",
    [
        "runs?status=wating",
        "runs?outcome=aprove",
        "runs?flow=credt",
        "waits?flow=credt",
        "waits?kind=humn",
    ],
)
def test_a_misspelt_filter_is_an_error_and_no_empty_list(service, query):
    reply = service("auditor", "read").get(f"/api/{query}")
    assert reply.status_code == 422 and "Did you mean" in reply.json()["message"]


def test_a_misspelt_parameter_is_an_error_and_no_wider_list(service):
    reply = service("auditor", "read").get("/api/runs?outcom=reject")
    assert reply.status_code == 422 and 'Did you mean "outcome"' in reply.json()["message"]


def test_the_api_describes_itself(service):
    document = service("web").get("/api/openapi.json").json()
    assert all(path.startswith(("/api/", "/health")) for path in document["paths"])
    calls = [
        call for path, of in document["paths"].items() if "api" in path for call in of.values()
    ]
    assert all(call["security"] == [{"HTTPBearer": []}] for call in calls)
    assert document["components"]["securitySchemes"]["HTTPBearer"]["scheme"] == "bearer"
    assert "by" not in document["components"]["schemas"]["Answer"]["properties"]


def test_a_run_is_what_the_document_says(engine, service):
    run = start(service("web", "start", "read"), flow="terms").json()
    assert Run.model_validate(run).model_dump(mode="json", exclude_unset=True) == run


def test_a_queue_that_no_flow_has_looks_empty_and_is_noted(service):
    van = service("van", "work")
    for queue, note in (("depto", 'Did you mean "depot"?'), ("倉庫\xa0", "No flow"), ("depot", "")):
        claimed = van.post(f"/api/queues/{queue}/claim")
        listed = van.get("/api/waits", params={"queue": queue})
        assert (claimed.json(), listed.json()["items"]) == (None, [])
        for reply in (claimed, listed):
            assert note in reply.headers["btd-note"] if note else "btd-note" not in reply.headers


def test_the_engine_warns_once_of_a_queue_that_no_flow_has(engine, caplog):
    for _ in range(2):
        assert engine.claim_task("depot", "van") is engine.claim_task("depto", "van") is None
        assert engine.waits(queue="later") == engine.waits(flow="credt") == []
    assert caplog.messages == [
        'No flow in this store has the queue "depto". Did you mean "depot"?',
        'No flow in this store has the queue "later".',
        'No flow in this store has the name "credt". Did you mean "credit"?',
    ]


def test_the_engine_warns_of_a_mistyped_role_but_not_of_a_persons_own(engine, caplog):
    engine.start("credit", LARGE, id="A")
    assert engine.waits(role=["officers"], by="ana") == engine.waits(role="vpn-users") == []
    assert not caplog.messages
    assert engine.waits(role="oficer") == []
    engine.reassign("A:1", role="Officer", by="ops")
    assert ['Did you mean "officer"?' in said for said in caplog.messages] == [True, True]


def test_a_flow_given_in_place_of_its_name_is_warned_of(engine, caplog):
    assert engine.waits(flow=engine.flow("credit")) == []
    assert "No flow in this store has the name" in caplog.text
