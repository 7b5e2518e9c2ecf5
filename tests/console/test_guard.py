"""Who gets in, and what they may do."""

import re

import pytest
from fastapi import FastAPI

from bt_decision import Engine
from bt_decision.errors import Conflict, InvalidInput
from bt_decision.visualize.console import (
    User,
    Users,
    api,
    create_app,
    ledger_pages,
    review_pages,
    run_api,
    run_pages,
    start_api,
    wait_api,
)
from tests.console.conftest import BASE, Visitor
from tests.console.lending import LARGE

ROUTES = [
    (method, re.sub(r"{\w+}", "A:1", route.path))
    for module in (api, start_api, run_api, wait_api, ledger_pages, review_pages, run_pages)
    for route in module.router.routes
    for method in route.methods
]


def test_everything_but_the_health_check_needs_a_user(stranger):
    assert len(ROUTES) > 30
    for method, path in [*ROUTES, ("GET", "/api/openapi.json"), ("GET", "/nowhere")]:
        assert stranger.request(method, path).status_code == 401, path
    assert stranger.get("/health").json() == {"status": "ok"}
    assert stranger.get("/api/me", headers={"Authorization": "Bearer btd_0"}).status_code == 401


def test_a_user_without_rights_can_only_ask_who_they_are(service):
    nobody = service("nobody")
    allowed = [path for method, path in ROUTES if nobody.request(method, path).status_code != 403]
    assert allowed == ["/api/me"]


def test_a_reader_can_change_nothing(service):
    reader = service("auditor", "read", roles=["officer"])
    for method, path in ROUTES:
        if method == "POST":
            refused = reader.post(path)
            assert refused.status_code == 403 and "needs the right" in refused.text, path


def test_a_link_signs_in_once_and_lapses(app, users, clock):
    users.add("ana")
    link, late = users.link("ana"), users.link("ana")
    by_hand = {"Sec-Fetch-Site": "none"}
    first, second = Visitor(app, BASE), Visitor(app, BASE)
    assert "Sign in as ana" in second.get(link).text  # A preview does not use it up.
    assert "<h1>Inbox" in first.get(link, headers=by_hand).text
    assert second.get(link, headers=by_hand).status_code == 401
    clock.advance(hours=25)
    assert second.get(late, headers=by_hand).status_code == 401
    assert first.get("/").status_code == 401


def test_a_token_signs_in_and_leads_back_to_the_page_that_was_asked_for(stranger, users):
    token, asked = users.add("ana"), stranger.get("/errors")
    assert stranger.submit(asked, "/signin", key="wrong").status_code == 401
    arrived = stranger.submit(asked, "/signin", key=token)
    assert arrived.url.path == "/errors"
    assert "httponly" in arrived.history[0].headers["set-cookie"].lower()
    assert stranger.submit(arrived, "/signin", key=token, back="//localhost:1").url == f"{BASE}/"


def test_signing_out_ends_the_session_on_the_server(person, stranger):
    ana = person("ana")
    stranger.cookies = dict(ana.cookies)
    assert stranger.get("/").status_code == 200
    ana.submit(ana.get("/"), "/signout")
    assert stranger.get("/").status_code == 401


def test_revoking_ends_the_token_and_the_session_at_once(person, users, stranger):
    ana = person("ana")
    bearer = {"Authorization": f"Bearer {ana.token}"}
    assert stranger.get("/api/me", headers=bearer).json()["name"] == "ana"
    users.revoke("ANA")
    assert ana.get("/").status_code == stranger.get("/api/me", headers=bearer).status_code == 401
    users.add("ana")
    assert stranger.get("/api/me", headers=bearer).status_code == 401


@pytest.mark.parametrize("store", ["sqlite", "postgres"], indirect=True)
def test_users_outlive_the_process_and_leave_the_record_sound(store):
    with Engine(store) as engine:
        token = Users(engine).add("Ana", ["officer"])
    with Engine(store) as engine:
        users = Users(engine)
        assert users.holder(token, "token") == User("Ana", ["officer"])
        key = users.link("ana").partition("=")[2]
        assert users.holder(users.sign_in(key), "session").name == "Ana"
        assert users.sign_in(key) is None
        with pytest.raises(Conflict, match="already"):
            users.add(" ana")
        fresh = users.add("Ana", ["manager"], replace=True)
        assert users.holder(token, "token") is None
        assert users.holder(fresh, "token").roles == ("manager",)
        assert engine.verify().ok


def test_no_key_is_stored(store):
    with Engine(store) as engine:
        users = Users(engine)
        token = users.add("ana")
        keys = token, users.link("ana").partition("=")[2], users.sign_in(token)
    stored = b"".join(path.read_bytes() for path in store.iterdir() if path.is_file())
    assert b"ana" in stored and not any(key[4:].encode() in stored for key in keys)


def test_a_misspelt_right_or_name_is_refused(users):
    with pytest.raises(InvalidInput, match='Did you mean "operate"'):
        users.add("ana", rights=["operator"])
    with pytest.raises(InvalidInput, match="No user"):
        users.revoke("ana")


@pytest.mark.parametrize(
    ("headers", "fields"),
    [
        ({}, {"csrf": ""}),
        ({}, {"csrf": "guessed"}),
        ({"Origin": "http://127.0.0.1:9"}, {}),
        ({"Origin": "null"}, {}),
        ({"Sec-Fetch-Site": "same-site"}, {}),
    ],
)
def test_a_form_from_elsewhere_is_refused(engine, person, headers, fields):
    engine.start("credit", LARGE, id="A")
    ana = person("ana")
    page = ana.get("/review/A:1")
    ana.headers.update(headers)
    assert ana.submit(page, option="reject", **fields).status_code == 403
    assert engine.get("A").status == "waiting"


def test_a_session_cookie_changes_nothing_through_the_api(engine, person):
    engine.start("credit", LARGE, id="A")
    assert person("ana").post("/api/waits/A:1/answer", json={"option": "reject"}).status_code == 401


def test_only_known_host_names_are_answered(engine, stranger):
    other = {"Host": "decisions.test:8443"}
    assert stranger.get("/health", headers=other).json()["error"] == "unknown_host"
    assert stranger.get("/health", headers={"Host": "[::1]:8000"}).status_code == 200
    named = Visitor(create_app(engine, hosts=["Decisions.test"]), BASE)
    assert named.get("/health", headers=other).status_code == 200


def test_a_large_body_is_refused_whether_or_not_it_is_announced(service):
    web, body = service("web", "start"), b" " * (1 << 20) + b"{}"
    assert web.post("/api/runs", content=body).status_code == 413
    assert web.post("/api/runs", content=iter([body])).status_code == 413


def test_every_reply_forbids_scripts_frames_and_caches(person, stranger):
    for reply in (person("ana").get("/"), stranger.get("/"), stranger.get("/health")):
        policy = reply.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and reply.headers["cache-control"] == "no-store"


def test_mounted_in_an_app_it_takes_that_apps_users(engine):
    async def staff(request):
        name = request.cookies.get("staff")
        return User(name, ["officer"]) if name else None

    site = FastAPI()
    site.mount("/loans/審査", create_app(engine, authenticate=staff))
    engine.start("credit", LARGE, id="A/1")
    visitor = Visitor(site, BASE)
    assert visitor.get("/loans/審査/").status_code == 401
    assert visitor.get("/loans/審査/signin").status_code == 404
    visitor.cookies["staff"] = "ana"
    review = visitor.get(
        re.search(r'href="([^"]*/review/[^"]*)"', visitor.get("/loans/審査/").text)[1]
    )
    assert "decided by ana (officer)" in visitor.submit(review, option="reject").text
    assert visitor.get("/loans/審査/api/runs/A%2F1").json()["outcome"] == "reject"
