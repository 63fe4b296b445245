"""The pages in real Chromium, served and from a file, with no host but the daemon in reach."""

import json
import math
import re
from itertools import combinations

import pytest
from playwright.sync_api import expect

from shunt.amounts import dollars
from shunt.reports.intervals import Estimate
from shunt.web.assets import STYLE, asset
from shunt.web.charts import Point, trade_off_chart
from tests.support.cli import shunt
from tests.support.metered_plan import MeteredPlan, login
from tests.support.shared import ROOT
from tests.support.turns import turn
from tests.support.upstream import Reply, in_order
from tests.web.sample import LOSING, MARKED, MARKUP, record_sample
from tools.chromium import chromium, find_chromium

pytestmark = pytest.mark.skipif(not find_chromium(), reason="the pages' tests need Chromium")
expect.set_options(timeout=60_000)

PAGES = ("Overview", "Projects", "Sessions", "Evidence", "Routing")
FIGURES = "all => all.map(each => [each.dataset.figure, JSON.parse(each.value), each.textContent])"


@pytest.fixture(scope="module")
def browser():
    with chromium(find_chromium()) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """The test fails after any message on the console, dialog, or request to another host."""
    context = browser.new_context(viewport={"width": 1400, "height": 900})
    context.set_default_timeout(60_000)
    page, problems, requests = context.new_page(), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    context.close()
    assert problems == []
    assert [url for url in requests if not url.startswith(("http://127.0.0.1:", "file:"))] == []


@pytest.fixture(params=["served", "file"])
def open_pages(request, page, home, serve):
    def open_pages():
        if request.param == "served":
            serve()
            open_dashboard(page)
            # On a busy machine the first page comes before the experiment is compared.
            while page.get_by_text("being worked out").count():
                page.reload()
        else:
            assert shunt("report", "--out", home / "report.html").code == 0
            open_file(page, home / "report.html")

    return open_pages


def open_dashboard(page):
    """With its clock stopped, it cannot update in mid-check, or call a daemon that has ended."""
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    page.goto(shunt("ui", "--no-open").out.strip())


def open_file(page, path):
    page.context.set_offline(True)
    page.goto(path.as_uri())


def go_to(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(name)
    page.wait_for_load_state()


def visible(page, selector):
    return page.locator(selector).filter(visible=True)


def assert_figures(holder, expected):
    holder.page.wait_for_load_state()
    figures = holder.locator("data").evaluate_all(FIGURES)
    assert figures
    for name, value, text in figures:
        assert value == pytest.approx(expected[name])
        if name.endswith("_usd"):
            assert text == dollars(abs(expected[name]))


def assert_table(page, by, first=None):
    page.wait_for_load_state()
    groups = {group["key"]: group for group in shunt("stats", "--by", by, "--json").json["groups"]}
    rows = visible(page, f"table[data-by={by}] tbody tr").all()
    assert len(rows) == len(groups) or by == "session"
    for row in rows[:first]:
        key = row.get_attribute("data-session") or row.locator("th").inner_text()
        assert_figures(row, groups[None if key == "(none)" else key])


def assert_is_text_and_fits(page, *fields):
    text = page.locator("main").inner_text()
    assert [field for field in fields if MARKUP[field] not in text] == []
    assert page.locator(".injected").count() == 0
    for width in (400, 1400):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def listed(page):
    return visible(page, "tr[data-session]")


def test_every_page_has_the_figures_of_stats_and_keeps_markup_as_text(page, home, open_pages):
    record_sample(home)
    open_pages()
    stats = shunt("stats", "--json").json
    assert_figures(visible(page, "[data-totals]"), stats)
    assert visible(page, "svg.chart rect.rect").count() > 7
    expect(page.locator(".finding")).to_contain_text("Measured claude-auto costs")
    page.get_by_text("Each day's figures").click()
    assert_table(page, "day")
    assert_table(page, "model")
    assert_is_text_and_fits(page, "model", "tier", "upstream")

    go_to(page, "Projects")
    for by in ("project", "client", "branch"):
        assert_table(page, by)
    assert_is_text_and_fits(page, "project", "client", "branch")

    visible(page, "table[data-by=project]").get_by_text(MARKUP["project"]).click()
    expect(listed(page)).to_have_count(1)
    assert_table(page, "session")
    assert_is_text_and_fits(page, "project", "client", "branch", "model")

    listed(page).get_by_role("link").click()
    expect(page.get_by_role("heading", name="Timeline")).to_be_visible()
    sessions = shunt("stats", "--by", "session", "--json").json["groups"]
    assert_figures(visible(page, "[data-totals]"), next(s for s in sessions if s["key"] == MARKED))
    assert_is_text_and_fits(page, *MARKUP.keys() - {"arm"})

    go_to(page, "Evidence")
    ratio = shunt("compare", "trial", "--json").json["arms"][0]["versus_control"]["cost_ratio"]
    expect(page.locator("main")).to_contain_text("({low:.2f}x to {high:.2f}x)".format(**ratio))
    verdict = shunt("eval", "report", home / "tasks.results.jsonl", "--json").json["verdict"]
    expect(page.locator(".eval .verdict")).to_have_text(verdict)
    assert_is_text_and_fits(page, "experiment", "arm")

    go_to(page, "Routing")
    expect(page.locator(".ladder strong")).to_have_text(["haiku", "sonnet", "opus"])
    expect(page.locator(".router h2").last).to_contain_text("<img/class=injected")
    assert_is_text_and_fits(page)
    assert "secret prompt" not in page.content()


def test_sessions_are_sorted_filtered_and_opened_by_keyboard(page, home, open_pages):
    def press_on(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab never reached {selector}")

    def expect_first(session):
        expect(listed(page).first).to_have_attribute("data-session", session)
        page.wait_for_load_state()

    record_sample(home)
    open_pages()
    go_to(page, "Sessions")
    press_on("[data-sort=saved]")
    expect(page.locator("th[aria-sort=descending]")).to_have_text("Est. saved")
    page.wait_for_load_state()
    expect(page.locator("[data-sort=saved]")).to_be_focused()
    page.keyboard.press("Enter")
    expect_first(LOSING)
    assert_table(page, "session", first=3)
    for show, session in (("live", MARKED), ("losing", LOSING)):
        page.get_by_label("Show").select_option(show)
        page.get_by_label("Find").press("Enter")
        expect_first(session)
        expect(listed(page)).to_have_count(1)
        expect(page.get_by_label("Find")).to_be_focused()
    press_on("tbody a")
    expect(visible(page, ".tile").nth(1)).to_contain_text(re.compile(r"Lost.*\$47.00", re.DOTALL))
    page.go_back()
    expect_first(LOSING)
    if page.url.startswith("file:"):
        expect(listed(page).get_by_role("link")).to_be_focused()


def test_a_chart_keeps_its_labels_apart_and_cuts_a_huge_interval(page):
    same = [Point(name, Estimate(1, 0.9, 1.1), Estimate(0, -0.1, 0.1)) for name in "BCDEFG"]
    unsure = Point("H", Estimate(2, 0, 1e29), Estimate(0, -1, 1))
    chart = trade_off_chart([*same, unsure], "A", "Solved")
    page.set_content(f"<style>{asset(STYLE)}</style>{chart}")
    labels = visible(page, "text.label")
    assert sorted(labels.all_text_contents()) == [*"ABCDEFGH", "goes on →"]
    assert visible(page, ".axis.x text").last.text_content() == "6x"
    places = labels.evaluate_all("all => all.map(each => [each.getBBox().x, each.getBBox().y])")
    assert min(math.dist(*pair) for pair in combinations(places, 2)) > 7


def test_an_empty_dashboard_shows_a_new_turn_within_three_seconds(page, serve, anthropic):
    """On the page's own clock, so that a busy machine changes nothing."""
    anthropic.script = plan = MeteredPlan(in_order(Reply("ok")))
    plan.accounts["token"].weekly.set(0.9, 3 * 86400)
    daemon = serve()
    open_dashboard(page)
    assert page.url == f"{daemon.url}/ui"
    assert page.evaluate("document.cookie") == ""
    for name in (*PAGES[1:], PAGES[0]):
        go_to(page, name)
        expect(page.locator(".empty")).to_have_count(int(name != "Routing"))
    page.get_by_role("link", name="30 days").focus()

    daemon.post(turn(task="A secret prompt"), headers=login("token"), session="new")
    daemon.rows(1)
    page.clock.run_for(2000)
    expect(page.locator("[data-totals] [data-figure=calls]")).to_have_text("1")
    expect(page.locator("#plans")).to_contain_text(re.compile("10% left.*Runs out", re.DOTALL))
    expect(page.get_by_role("link", name="30 days")).to_be_focused()
    assert "secret prompt" not in page.content()


def test_the_pages_of_replay_compare_and_an_eval(page, home):
    record_sample(home)
    file, example = home / "page.html", json.loads((ROOT / "examples/session.json").read_text())
    example["messages"][0]["content"] = MARKUP["reason"]
    log = json.dumps(example)
    (home / "config.toml").unlink()
    summary = shunt("replay", "-", "--json", "--html", file, stdin=log).json["summary"]
    open_file(page, file)
    for cost in (summary["cost_usd"], *filter(None, summary["baselines"].values())):
        expect(visible(page, ".meters")).to_contain_text(f"${cost:.4f}")
    for name in ("Projects", "Routing", "Sessions"):
        go_to(page, name)
    listed(page).get_by_role("link").click()
    expect(page.locator(".runs").first).to_contain_text("From sonnet: pytest has failed 3 times")
    expect(page.locator("#prompt-notice")).to_be_visible()
    assert_is_text_and_fits(page, "reason")

    for command, said in (
        (("compare", "trial"), "Verdict: claude-auto costs"),
        (("eval", "report", home / "tasks.results.jsonl"), "costs 0.50 times as much"),
    ):
        assert said in " ".join(shunt(*command, "--html", file).out.split())
        open_file(page, file)
        expect(page.locator(".verdict")).to_contain_text(said)
        expect(visible(page, "svg.chart circle")).to_have_count(2)
        assert_is_text_and_fits(page)
