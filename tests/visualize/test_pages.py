"""Offline pages and charts, read as text and in a real browser."""

import re
from html import unescape
from xml.etree import ElementTree

import pytest

from bt_decision import Engine, Flow, simulate, trees
from bt_decision.errors import InvalidInput
from bt_decision.ledger import reports
from bt_decision.nodes import Sleep, sequence
from bt_decision.visualize import charts, draw, save_html, to_html
from tests.visualize.flows import AWKWARD, LARGE, SVG, answer, credit, named, racing, texts

CASES = [{"amount": amount} for amount in range(1_000, 31_000, 1_000)]
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(browser):
    """It fails the test on any error, refusal by a security policy, or request for another file."""
    page, troubles = browser.new_page(offline=True), []
    page.on("pageerror", troubles.append)
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda r: r.is_navigation_request() or troubles.append(r.url))
    yield page
    page.close()
    assert troubles == []


@pytest.fixture(scope="module")
def decided(tmp_path_factory):
    with Engine(tmp_path_factory.mktemp("pages") / "store") as engine:
        for number, case in enumerate(CASES):
            run = engine.start(credit(), case, id=f"{number}{MARKUP}")
            if run.waits and number % 4:
                answer(engine, run.id, "reject" if number % 3 else "approve", by=MARKUP)
            engine.label(run.id, "approve" if case["amount"] < 15_000 else "reject")
        yield engine


def words(html):
    return " ".join(unescape(re.sub(r"<style.*?</style>|<[^>]+>", " ", html, flags=re.S)).split())


def test_a_runs_page_steps_through_its_ticks_and_blackboard(page, engine, tmp_path):
    engine.start(credit(), LARGE, id=MARKUP)
    engine.provide(MARKUP, {"amount": 13_000}, by="bo")
    run = answer(engine, MARKUP, by=MARKUP)
    page.goto(save_html(run, tmp_path / "run.html", engine).as_uri())

    def state(name):
        return page.locator(f'[data-path$="{name}"]:visible').get_attribute("data-state")

    def board():
        return [" ".join(row.split()) for row in page.locator("aside tr:visible").all_inner_texts()]

    assert page.locator("h1").inner_text() == f"{MARKUP}: completed, approve"
    assert (state("review"), state("pay out")) == ("succeeded", "succeeded")
    assert page.get_by_role("button", name="Next").is_disabled()
    page.get_by_role("slider").fill("0")
    assert (state("review"), state("pay out")) == ("waiting", "unreached")
    assert board() == ["amount 12,000 new", "months 24 new", "risk 0.5 new"]
    page.get_by_role("button", name="Next").click()
    assert board() == ["amount 13,000 was 12,000", "months 24", "risk 0.525 was 0.5"]
    page.keyboard.press("ArrowRight")
    assert page.locator("aside h2:visible").first.inner_text() == "Tick 3"
    assert f'by "{MARKUP}"' in page.locator("aside ol:visible").inner_text()


def test_without_scripts_a_runs_page_shows_its_end(browser, engine, tmp_path):
    engine.start(credit(), LARGE, id="A")
    page = browser.new_page(java_script_enabled=False)
    page.goto(save_html(answer(engine, "A"), tmp_path / "run.html", engine).as_uri())
    assert page.locator('[data-state="succeeded"]:visible').count() == 7
    assert page.locator("[data-path]:visible").count() == 8


OVERFLOWING = """() => [...document.querySelectorAll("svg")].flatMap((svg) =>
  [...svg.querySelectorAll("text")].filter((text) => {
    const holder = text.closest("[data-path]")?.querySelector("path") ?? svg;
    const inner = text.getBoundingClientRect(), outer = holder.getBoundingClientRect();
    return inner.left < outer.left || inner.right > outer.right || inner.bottom > outer.bottom;
  }).map((text) => text.textContent))"""


@pytest.mark.parametrize("font", [None, "DejaVu Sans"])
def test_no_text_leaves_its_box_under_a_strict_security_policy(page, font):
    names = [*AWKWARD, "W" * 90, "mmmmmmmm wwwwwwww " * 9, "非常に長い名前" * 12]
    flows = [*map(named, names), *(trees.load(name).flow for name in trees.names())]
    pictures = "".join(draw(flow).svg() for flow in flows)
    if font:
        pictures = re.sub('font-family="\'Helvetica[^"]*"', f'font-family="{font}"', pictures)
    policy = """<meta http-equiv="Content-Security-Policy" content="default-src 'none'">"""
    page.set_content(f"<!doctype html><head>{policy}</head>{pictures}")
    assert page.locator("svg").count() == len(flows)
    assert page.evaluate(OVERFLOWING) == []


def test_report_pages_load_offline_and_fit_a_phone(page, decided, tmp_path):
    page.set_viewport_size({"width": 390, "height": 800})
    for report in (
        simulate(credit(), CASES),
        decided.what_if(credit(reject_at=0.5)),
        decided.scan(credit(), "reject_at", [0.4, 0.5, 0.6], max_reviews=10),
        decided.report("reviewers"),
    ):
        page.goto(save_html(report, tmp_path / "report.html").as_uri())
        assert page.locator("svg").count() >= 2
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.evaluate(OVERFLOWING) == []


def test_a_simulations_page_has_its_figures():
    report = simulate(credit(), CASES, {"review": "reject"})
    text = words(to_html(report))
    assert "Cases 30 Automated 46.7% Reviews 16" in text
    assert "23 (76.7%)" in text
    assert text.endswith(words(report._repr_html_()))


def test_a_simulation_of_no_cases_has_a_page():
    assert "Cases 0" in words(to_html(simulate(credit(), [])))


def test_a_what_ifs_page_lists_each_changed_run(decided):
    report = decided.what_if(credit(reject_at=0.5))
    text = words(to_html(report))
    assert report.changed
    assert all(f"{run_id} " in text for run_id in report.changed)
    assert "Cases 30" in words(report.before._repr_html_())


def test_a_scans_page_marks_the_suggestion(decided):
    report = decided.scan(credit(), "reject_at", [0.4, 0.5, 0.6], max_reviews=10)
    assert f"{report.suggestion} suggested" in words(to_html(report))


@pytest.mark.parametrize("name", reports.names())
def test_every_ledger_report_has_its_rows_and_a_chart(decided, name):
    report = decided.report(name, **({"field": "months"} if name == "by-field" else {}))
    html = to_html(report)
    assert html.count("<tr") - 1 == len(report) > 0
    assert "<svg" in html
    assert MARKUP not in html


def test_a_reports_page_says_why_figures_are_blank_and_gives_shares_in_per_cent(decided):
    report = decided.report("boundaries")
    assert f"{report.dicts()[0]['referral_rate']:.1%}</td>" in to_html(report)
    with Engine(":memory:") as engine:
        engine.label(engine.start(racing(), {}).id, "ship")
        report = engine.report("boundaries")
    assert report.notes[0] in words(to_html(report))


def test_a_querys_page_takes_no_column_for_a_share(decided):
    assert ">4.5</td>" in to_html(decided.sql("select 4.5::double as rate"))


def test_a_long_table_says_what_it_leaves_out(decided):
    assert "The first 1,000 of 1,500 rows." in to_html(decided.sql("from range(1500)"))


def test_what_has_no_page_is_refused(engine):
    with pytest.raises(InvalidInput, match="no page for a dict"):
        to_html({})
    with pytest.raises(InvalidInput, match="Pass engine="):
        to_html(engine.start(Flow("f", sequence("s", Sleep("nap", "1h"))), {}))


def marks(svg):
    """The x and y values of each mark that has a tooltip."""
    found = {}
    for path in ElementTree.fromstring(svg).iter(f"{SVG}path"):
        if tip := path.findtext(f"{SVG}title"):
            numbers = [float(n) for n in re.findall(r"-?[\d.]+", path.get("d"))]
            found[tip] = numbers[::2], numbers[1::2]
    return found


def test_bars_are_to_scale_from_zero():
    found = marks(charts.bars("t", ["a", "b", MARKUP], {"n": [10, 40, 0]}))
    lengths = {tip: max(xs) - min(xs) for tip, (xs, _) in found.items()}
    assert lengths["b: 40"] == pytest.approx(4 * lengths["a: 10"], abs=0.5)
    assert lengths[f"{MARKUP}: 0"] == 0


def test_lines_place_numbers_to_scale_and_skip_what_is_unknown():
    found = marks(charts.lines("t", [1, 2, 3, 5], {"n": [-2.0, 0.0, float("nan"), 6.0]}))
    (x1, y1), (x2, y2), (x5, y5) = ((xs[0], ys[0]) for xs, ys in found.values())
    assert x5 - x1 == pytest.approx(4 * (x2 - x1), abs=0.5)
    assert y1 - y5 == pytest.approx(4 * (y1 - y2), abs=0.5)


def test_charts_of_nothing_are_empty_and_charts_of_zeros_are_drawn():
    assert charts.bars("t", [], {"n": []}) == charts.lines("t", [1], {"n": [None]}) == ""
    assert texts(charts.lines("t", [1], {"n": [0]})) == ["0", "1", "1"]
