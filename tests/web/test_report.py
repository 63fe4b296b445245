"""What the HTML files hold, and the commands that write them."""

import html
import re
import shutil
import time

import pytest

from shunt.amounts import dollars
from shunt.web import report
from shunt.web.pages import session
from shunt.wire.ids import hashed
from tests.replay.logs import ClaudeLog
from tests.support.cli import shunt
from tests.support.ledger import record, row
from tests.support.shared import DATA, ROOT, needs_shared
from tests.web.sample import DAY, record_eval

EXAMPLE = ROOT / "examples" / "session.json"


@pytest.fixture
def file(home):
    return home / "page.html"


def words(file):
    body = re.sub(r"<(style|script)>.*?</\1>", "", file.read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", body)).split())


def reported(file, *options):
    result = shunt("report", "--out", file, *options)
    assert result == (0, "", f"Wrote {file}.\n")
    return words(file)


def test_with_nothing_recorded_it_says_what_to_do_and_creates_no_ledger(home, file):
    assert "No calls are recorded in this period Start an agent" in reported(file)
    assert list(home.iterdir()) == [file]


@pytest.mark.parametrize(
    ("config", "said"), [("[[", "The config cannot be read"), ("ledger.enabled = false", "is off")]
)
def test_it_names_a_config_that_is_in_the_way(home, file, config, said):
    (home / "config.toml").write_text(config)
    assert said in reported(file)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.toml")), ids=lambda f: f.stem)
def test_each_kind_of_router_is_drawn(file, example, monkeypatch, request):
    if "\n[store]" in example.read_text():
        monkeypatch.setenv("SHUNT_DATABASE_URL", request.getfixturevalue("postgres_url"))
    monkeypatch.setenv("SHUNT_CONFIG", str(example))
    text = reported(file).partition("Routing From")[2]
    routers = shunt("check", "--json").json["routers"]
    named = [name for each in routers for name in (each["id"], *each["targets"], *each["judges"])]
    assert [name for name in named if name not in text] == []


@pytest.mark.parametrize("release", ["aa80450", "1a33a43"])
def test_an_earlier_ledger_is_shown_and_left_as_it_is(home, file, release):
    ledger = shutil.copy(ROOT / "tests" / "fixtures" / release / "ledger.db", home / "ledger.db")
    before, stats = ledger.read_bytes(), shunt("stats", "--since", "all", "--json").json
    text = reported(file, "--since", "all")
    assert f"Spent {dollars(stats['priced_cost_usd'])}" in text
    assert "Cheap tier alone unknown" in text
    assert "Timeline" in text
    assert ledger.read_bytes() == before


def test_unpriced_and_free_calls_are_not_passed_off_as_priced(file):
    record(row(cost_usd=None), row(cost_usd=0, baseline_usd=0, session=None))
    text = reported(file)
    assert "Spent unknown" in text
    assert "No price is known for 1 call" in text
    assert "Calls with no session" in text


@pytest.mark.parametrize(("days", "unit"), [(61, "day"), (62, "week"), (9000, "147 days")])
def test_a_long_period_gets_wider_bars(file, days, unit):
    noon = time.mktime((*time.localtime()[:3], 12, 0, 0, 0, 0, -1))
    record(row(time=noon - days * DAY), row())
    assert f"Spending by {unit} and tier" in reported(file, "--since", "all")


def test_control_characters_and_reversing_marks_are_replaced(file):
    record(row(project="a\x1b[2J\u202eb", reason="`<b>\x00`"))
    assert "a\ufffd[2J\ufffdb" in reported(file)
    assert "<code>&lt;b&gt;\ufffd</code>" in file.read_text()


def test_past_its_limits_it_keeps_the_notable_sessions_and_says_so(file, monkeypatch):
    monkeypatch.setattr(report, "_MAX_LISTED_SESSIONS", 3)
    monkeypatch.setattr(session, "PAGE_SIZE", 2)
    old = time.time() - DAY
    costliest = [row(session="costliest", time=old, cost_usd=9, baseline_usd=20)] * 5
    others = [row(session=f"other-{number}", time=old) for number in range(9)]
    record(*costliest, *others, row(session="latest"), row(session="losing", time=old, cost_usd=4))
    reported(file)
    whole = file.read_text().partition("<main")[2].partition("</main>")[0]
    monkeypatch.setattr(report, "_PAGES_BYTES", len(whole.encode()) - 1000)
    text = reported(file)
    assert re.findall('data-session="(.*?)"', file.read_text()) == ["costliest", "losing", "latest"]
    assert "3 of 12 sessions. This file lists the costliest" in text
    assert re.search("it has pages for [12]", text)
    assert "Calls 4 to 5 of 5 are shown" in text
    places = set(re.findall(' id="(.*?)"', file.read_text()))
    assert set(re.findall('href="#(.*?)"', file.read_text())) <= places


def test_a_session_can_be_found_by_a_branch_that_it_has_left(file):
    record(row(time=time.time() - 9, project="shop", branch="fix"), row(project="shop"))
    reported(file)
    assert f'data-names="{hashed("s1")}\nshop\nfix"' in file.read_text()


def test_an_upstream_is_failing_until_a_call_succeeds(file):
    record(row(time=time.time() - 9, outcome="ok"), row(status=401, outcome="failed"))
    assert "anthropic is failing" in reported(file)
    record(row(outcome="ok"))
    assert "is failing" not in reported(file)


@pytest.mark.parametrize("cost", ["0", "0.0000001"])
def test_an_eval_with_a_free_baseline_has_its_tables_and_no_chart(home, file, cost):
    (home / "runs.csv").write_text(f"task,model,solved,cost_usd\nt,free,1,{cost}\nt,paid,1,2\n")
    assert (
        shunt("eval", "report", home / "runs.csv", "--baseline", "free", "--html", file).code == 0
    )
    assert ("$2.00" in words(file), 'class="chart' in file.read_text()) == (True, False)


def test_evidence_lists_an_eval_until_its_results_are_deleted(home, file):
    results = record_eval(home / "tasks.results.jsonl")
    assert "cheap costs 0.50 times as much as strong" in reported(file)
    results.write_text('{"type": "plan", "format": 99}')
    assert f"It cannot be read: a newer shunt wrote {home.name}/tasks" in reported(file)
    results.unlink()
    assert "Nothing is measured yet" in reported(file)


def test_a_plan_whose_baseline_is_no_arm_is_damage(home, file):
    results = record_eval(home / "tasks.results.jsonl")
    results.write_text(results.read_text().replace('"baseline": "strong"', '"baseline": "gone"'))
    assert "Nothing is measured yet" in reported(file)
    assert "no results" in shunt("eval", "report", results, "--html", file).err


@pytest.mark.parametrize("residue", [1e-17, -1e-17])
def test_what_expired_calls_leave_in_a_sum_counts_as_nothing(home, file, residue):
    (home / "config.toml").write_text("budget.daily_usd = 5")
    record(row(cost_usd=residue))
    assert "$0.00 used" in reported(file)


@pytest.mark.parametrize(
    "command",
    [
        ("report", "--out"),
        ("replay", EXAMPLE, "--html"),
        ("compare", "--html"),
        ("eval", "report", "--html"),
    ],
)
def test_a_wrong_file_name_is_refused_before_any_work(home, command):
    log = shutil.copy(EXAMPLE, home / "log.json")
    (link := home / "link.html").symlink_to(log)
    for path, said in (
        *((each, "is not HTML") for each in (log, link)),
        *((home / name, "something else") for name in ("ledger.db", "config.toml")),
        (home, "is a folder"),
        (home / "a" / "b", "write to"),
    ):
        result = shunt(*command, path)
        assert (result.code, result.out, said in result.err) == (1, "", True)
    assert log.read_bytes() == EXAMPLE.read_bytes()


def test_an_evals_page_does_not_take_the_place_of_its_outcomes(home, file):
    results = record_eval(home / "tasks.results.jsonl")
    result = shunt("eval", "report", results, "--outcomes", file, "--html", file)
    assert (result.code, file.exists()) == (1, False)


def test_a_replay_prints_the_same_and_keeps_its_prompts_private(home, file):
    file.write_text("<!DOCTYPE html>An earlier page that anyone could read")
    file.chmod(0o644)
    result = shunt("replay", EXAMPLE, "--html", file)
    assert result.out == shunt("replay", EXAMPLE).out
    assert "prompts" in result.err
    assert "This file holds prompt text" in words(file)
    assert "Task 3" in words(file)
    assert file.stat().st_mode & 0o077 == 0
    assert list(home.iterdir()) == [file]


def test_a_replayed_subagent_is_on_its_sessions_page(tmp_path, file):
    ClaudeLog("a", cwd="/code/payments").user().calls("Read").reply().save(tmp_path / "a.jsonl")
    helper = ClaudeLog("h", sessionId="a", cwd="/elsewhere", isSidechain=True, agentId="x")
    helper.user().reply().save(tmp_path / "a" / "subagents" / "agent-x.jsonl")
    assert shunt("replay", tmp_path, "--html", file).code == 0
    assert re.findall('data-session="(.*?)"', file.read_text()) == [hashed("a")]
    assert "Subagent 1" in words(file)
    assert "elsewhere" not in words(file)


def test_a_log_with_no_times_is_shown_at_the_time_of_the_replay(tmp_path, file):
    log = ClaudeLog(timestamp=None).user().reply().save(tmp_path / "a.jsonl")
    assert shunt("replay", log, "--html", file).code == 0
    assert "is shown at the time of the replay" in words(file)
    assert not re.search(r"\b19(69|70)\b", words(file))


@needs_shared
@pytest.mark.parametrize("logs", ["codex", pytest.param("logs-with-text", marks=pytest.mark.real)])
def test_a_replays_page_has_the_figures_of_its_json(file, logs):
    summary = shunt("replay", DATA / logs, "--json", "--html", file).json["summary"]
    figures = dict(reversed(re.findall('data-figure="(.*?)" value="(.*?)"', file.read_text())))
    expected = {
        "calls": summary["turns"],
        "flips": summary["flips"],
        "cost_usd": summary["cost_usd"],
        "baseline_usd": summary["baselines"]["capable_only"],
        "cheap_tier_usd": summary["baselines"]["efficient_only"],
    }
    assert {name: float(figures[name]) for name in expected} == pytest.approx(expected, abs=1e-4)
