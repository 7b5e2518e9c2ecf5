"""The console as people meet it: served on loopback, in headless Chromium."""

from threading import Thread

import pytest
from playwright.sync_api import expect

from bt_decision.visualize.console.serving import Server
from tests.console.lending import LARGE, credit

expect.set_options(timeout=30_000)


@pytest.fixture
def site(engine):
    server = Server(engine, port=0)
    thread = Thread(target=server.run)
    thread.start()
    yield server.url
    server.stop()
    thread.join()


@pytest.fixture
def sign_in(browser, site, users):
    pages, complaints = [], []

    def open_link(name, roles=("officer",), width=1280):
        users.add(name, roles)
        page = browser.new_page(base_url=site, viewport={"width": width, "height": 800})
        pages.append(page)
        page.on("request", lambda sent: sent.url.startswith(site) or complaints.append(sent.url))
        page.on("console", lambda said: "Policy" in said.text and complaints.append(said.text))
        page.goto(users.link(name))
        expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
        return page

    yield open_link
    for page in pages:
        page.context.close()
    assert not complaints


def answer(page, option, reason=""):
    page.get_by_role("radio", name=option).check()
    page.get_by_label("Reason").fill(reason)
    page.get_by_role("button", name="Record my answer").click()


def test_links_lead_to_runs_whose_ids_look_like_parts_of_a_url(engine, sign_in):
    ana = sign_in("ana")
    for run_id in ("a/../b", "../", "%2e%2e", "%2F", "?", "#", "a ", ". ", "a\\..\\b"):
        engine.start("credit", LARGE, id=run_id)
        ana.goto("/")
        ana.locator("td.lead a").click()
        answer(ana, "reject")
        ana.get_by_role("link", name="Timeline").click()
        expect(ana.get_by_role("link", name="Step 1")).to_be_visible()
        assert engine.get(run_id).outcome == "reject"


def test_two_people_approve_a_case_and_its_page_says_so(engine, sign_in):
    engine.start("credit", LARGE, id="A-19")
    ana, ben = sign_in("ana"), sign_in("ben")
    ana.get_by_role("link", name="A-19").click()
    expect(ana.get_by_text("amount 12,579 > 7,500")).to_be_visible()
    answer(ana, "approve", "Payslips match")
    expect(ana.get_by_role("heading", level=1)).to_contain_text("waiting")
    ben.get_by_role("link", name="A-19").click()
    expect(ben.get_by_role("radio", name="approve")).to_be_visible()
    assert "Payslips" not in ben.content()
    answer(ben, "approve")
    expect(ben.get_by_role("heading", level=1)).to_contain_text("completed")
    expect(ben.get_by_text("approve, decided by ana (officer) and ben (officer)")).to_be_visible()
    expect(ben.get_by_text("pay out: done")).to_be_visible()
    assert engine.get("A-19").outcome == "approve"
    ben.get_by_role("button", name="Sign out").click()
    expect(ben.get_by_role("heading", name="Sign in")).to_be_visible()


def test_someone_in_the_wrong_role_is_told_so_and_has_no_form(engine, sign_in):
    engine.start("credit", LARGE, id="A-19")
    eve = sign_in("eve", roles=["intern"])
    expect(eve.get_by_text("Nothing is waiting for you")).to_be_visible()
    eve.goto("/review/A-19:1")
    expect(eve.get_by_text("it is assigned to the role officer")).to_be_visible()
    expect(eve.get_by_role("radio")).to_have_count(0)


def test_a_stale_page_is_refused_and_leads_to_the_corrected_case(engine, sign_in):
    engine.start("credit", LARGE, id="A-19")
    ana = sign_in("ana")
    ana.get_by_role("link", name="A-19").click()
    expect(ana.get_by_text("amount 12,579 > 7,500")).to_be_visible()
    engine.provide("A-19", {"amount": 90_000}, by="dee")
    answer(ana, "approve")
    expect(ana.get_by_role("alert")).to_contain_text("Your answer was not recorded")
    assert engine.get("A-19").waits[0].voters == ()
    ana.get_by_role("link", name="Review it as it stands now").click()
    expect(ana.get_by_text("amount 90,000 > 7,500")).to_be_visible()


def test_markup_in_a_case_stays_text_and_fits_a_phone(engine, sign_in):
    markup = '"></td><img src=x><script>document.title="run"</script>{{ 7*7 }}' + "W" * 80
    engine.start("credit", LARGE | {"applicant": markup}, id="<i>1</i>")
    ana = sign_in("<b>ana", width=375)

    def check():
        expect(ana.locator("img, script")).to_have_count(0)
        assert ana.evaluate("document.documentElement.scrollWidth") <= 375, ana.url

    check()
    ana.get_by_role("link", name="<i>1</i>").click()
    expect(ana.get_by_text(markup, exact=True)).to_be_visible()
    check()
    answer(ana, "reject", markup)
    expect(ana.get_by_role("heading", level=1)).to_contain_text("<i>1</i>")
    expect(ana.get_by_text("decided by <b>ana")).to_be_visible()
    for path in (ana.url, ana.url.partition("?")[0] + "/timeline", "/runs", "/reports/reviewers"):
        ana.goto(path)
        check()
    ana.goto(f"/flows/{credit.version}")
    check()
