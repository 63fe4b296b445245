"""`shunt compare`, and the measured saving in `stats`, over ledgers with known answers."""

import os
import sqlite3
import time
from contextlib import closing

import pytest

from shunt.config import paths
from shunt.reports.experiments import _SESSIONS
from shunt.store.schema import RefusalRow
from shunt.store.writer import LedgerWriter
from tests.support.cli import installed, shunt
from tests.support.ledger import OPUS, SONNET, record, row

DAY = 86400


def call(session, control, **changes):
    usual = {"experiment": "trial", "arm": OPUS if control else "claude-auto", "task": 1}
    return row(session=session, control=control, housekeeping=False, **usual | changes)


def arm(control, cost, sessions=30, prefix="", **changes):
    """Sessions of one task each, whose costs vary by a fifth around `cost`."""
    return [
        call(
            f"{prefix}{control}-{number}",
            control,
            **{"cost_usd": cost * (0.8 + number % 5 / 10)} | changes,
        )
        for number in range(sessions)
    ]


def words(*command):
    return " ".join(shunt(*command).out.split())


def compared(*options):
    return shunt("compare", "--json", *options).json


@pytest.mark.parametrize(
    ("cost", "verdict", "said"),
    [
        (1, "cheaper", f"% less per task than {OPUS} (95% interval: "),
        (4, "dearer", f"% more per task than {OPUS} (95% interval: "),
        (2, "no_difference_shown", "no difference in cost per task is shown"),
    ],
)
def test_the_verdict_on_cost_is_also_the_first_thing_in_stats(monkeypatch, cost, verdict, said):
    monkeypatch.setenv("COLUMNS", "80")
    record(*arm(False, cost), *arm(True, 2))
    document = compared()
    ratio = document["arms"][0]["versus_control"]["cost_ratio"]
    assert (document["verdict"], document["more_sessions_needed"]) == (verdict, 0)
    assert ratio["low"] < cost / 2 < ratio["high"]
    assert document["differences_shown"] == ["cost_ratio"] * (cost != 2)
    assert said in words("compare")
    assert "proxies" in words("compare")
    assert max(map(len, shunt("compare").out.splitlines())) <= 80
    stats = words("stats")
    assert stats.startswith("Measured: ")
    assert said in stats
    [measured] = shunt("stats", "--json").json["measured"]
    assert measured["saving"]["low"] == pytest.approx(1 - ratio["high"], abs=1e-5)


def test_a_few_sessions_give_no_verdict():
    record(*arm(False, 1, sessions=5), *arm(True, 9, sessions=5))
    document = compared()
    assert (document["verdict"], document["more_sessions_needed"]) == ("too_few_sessions", 30)
    assert "No verdict yet" in words("compare")
    assert "Measured" not in words("stats")
    assert "`shunt compare trial` says why" in words("stats")


def test_one_arm_alone_is_reported():
    record(call("a", True))
    assert [each["arm"] for each in compared()["arms"]] == [OPUS]
    assert "tested (no sessions yet)" in words("compare")


def test_every_call_costs_but_only_served_turns_count():
    record(
        call("a", False, task=None, cost_usd=0.5)._replace(housekeeping=True),
        call("a", False, span_type="router.judge", cost_usd=0.25),
        call("a", False, status=529, cost_usd=0),
        call("a", False),
        call("a", False, agent="helper", kind="subagent"),
        call("a", False, task=2, status=529, cost_usd=0),
    )
    [tested] = compared()["arms"]
    assert (tested["tasks"], tested["cost_per_task_usd"], tested["turns_per_task"]) == (1, 2.75, 2)


def test_forced_sessions_stay_in_and_many_withhold_the_verdict():
    forced = arm(False, 8, sessions=10, prefix="forced", deviation="forced")
    record(*arm(False, 1), *forced, *arm(True, 2))
    document = compared()
    tested = document["arms"][0]
    assert (document["verdict"], document["differences_shown"]) == ("too_many_disturbed", [])
    assert tested["deviations"]["forced"] == {"turns": 10, "sessions": 10}
    assert tested["versus_control"]["cost_ratio"]["estimate"] > 1
    assert tested["versus_control"]["cost_ratio_without_deviations"]["high"] < 1
    text = words("compare")
    assert "Forced 10 in 10 sessions 0" in text
    assert "No verdict: 25% of an arm's sessions" in text
    assert "Without them, the cost ratio is 0.5" in text
    assert shunt("stats", "--json").json["measured"] == []


def test_a_few_that_change_the_answer_withhold_it_too():
    capped = arm(False, 20, sessions=2, prefix="capped", deviation="capped")
    record(*arm(False, 1), *capped, *arm(True, 2))
    assert compared()["verdict"] == "analyses_disagree"
    assert "the answer on cost changes" in words("compare")


def test_refusals_withhold_the_verdict_and_expire_with_the_calls():
    writer = LedgerWriter(paths.ledger_file(), None)
    for number in range(10):
        writer.write_refusal(RefusalRow(1, f"True-{number}", "trial", OPUS, True, 1))
    writer.close()
    record(*arm(False, 1), *arm(True, 2))
    assert compared()["verdict"] == "too_many_disturbed"
    assert "Refused by a cap 0 10 in 10 sessions" in words("compare")
    record(retention_days=30)
    assert compared()["verdict"] == "cheaper"


def test_an_unpriced_call_is_never_free():
    record(call("a", False), call("b", False), call("b", False, cost_usd=None))
    [tested] = compared()["arms"]
    assert (tested["cost_usd"], tested["unpriced_calls"]) == (None, 1)
    assert tested["cost_per_task_usd"] == 1
    assert "leaves out 1 session, with 1 call that had no price" in words("compare")


def test_a_session_in_both_arms_is_left_out():
    record(call("both", False), call("both", True, task=2), call("one", True))
    document = compared()
    assert (document["sessions_in_both_arms"], document["arms"][0]["sessions"]) == (1, 1)
    assert "1 session seen in both arms" in words("compare")


def test_a_changed_control_needs_since_which_drops_the_tasks_that_it_cuts():
    earlier = time.time() - 2 * DAY
    record(
        *arm(True, 9, prefix="old", arm=SONNET, time=earlier),
        *arm(False, 1),
        *arm(True, 2),
        *(call("long", False, time=when) for when in (earlier, time.time())),
    )
    document = compared()
    assert (document["verdict"], document["arms"][1]["earlier_ids"]) == ("arm_changed", [SONNET])
    document = compared("--since", "1d")
    assert (document["verdict"], document["tasks_cut"]) == ("cheaper", 1)
    assert "1 task that began before --since" in words("compare", "--since", "1d")
    assert "No task is recorded" in words("compare", "--since", "2999-01-01")


def test_which_experiment_is_meant():
    missing = shunt("compare")
    assert (missing.code, "[models.experiment]" in missing.err) == (1, True)
    record(call("a", False, experiment="[b]\x1b[2J", time=1), call("b", False))
    assert "Experiment trial" in words("compare")
    assert "Other experiments: [b]?[2J." in words("compare")
    assert compared("[b]\x1b[2J")["other_experiments"] == ["trial"]
    unknown = shunt("compare", "trail")
    assert (unknown.code, 'did you mean "trial"?' in unknown.err) == (1, True)


def test_the_query_uses_the_experiments_index():
    record(call("a", False))
    with closing(sqlite3.connect(paths.ledger_file())) as ledger:
        plan = ledger.execute(f"EXPLAIN QUERY PLAN {_SESSIONS}", {"name": "trial", "since": 0})
        assert "USING INDEX calls_by_experiment" in str(plan.fetchall())


def test_stats_loads_numpy_only_for_an_experiment():
    record(row())
    result = installed("stats", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (result.code, "numpy" in result.err) == (0, False)
