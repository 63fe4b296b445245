import pytest

from shunt.reports.session_timeline import tasks_of, timeline_calls
from tests.support.ledger import OPUS, row


def turn(time, read, written, **changes):
    tokens = {"cache_read_tokens": read, "cache_write_5m_tokens": written}
    return row(time=time, input_tokens=3, cache_write_1h_tokens=0, **tokens | changes)


@pytest.mark.parametrize(
    ("second", "rewrite"),
    [
        (turn(10, 50_000, 900), None),
        (turn(10, 49_000, 1900), None),
        (turn(10, 0, 50_900, estimated=True), None),
        (turn(10, 0, 50_900, agent="its own conversation"), None),
        (turn(10, 0, 900, kind="title_gen"), None),
        (turn(10, 48_000, 2900, target=OPUS), (2000, "because of the change")),
        (turn(900, 0, 50_900), (50_000, "after 15m idle")),
        (turn(10, 1000, 8997), (9000, "as the history had been shortened")),
        (turn(10, 0, 9997, target=OPUS), (10_000, "as the history had been shortened")),
        (turn(900, 0, 50_900, target=OPUS), (50_000, "after 15m idle")),
        (turn(10, 0, 50_900, upstream="overflow"), (50_000, "on another upstream")),
        (turn(10, 0, 50_900), (50_000, "as the prompt had changed")),
    ],
)
def test_a_rewrite_is_cached_history_that_is_paid_for_again(second, rewrite):
    assert [c.rewrite for c in timeline_calls([turn(0, 0, 50_000), second])] == [None, rewrite]


def test_a_pause_is_no_cause_while_the_cache_lasts():
    for_an_hour = turn(0, 0, 0)._replace(cache_write_1h_tokens=50_000)
    for earlier in ([for_an_hour, turn(1, 50_000, 0)], [turn(0, 50_000, 0, target="gpt-5.6")]):
        calls = timeline_calls([*earlier, turn(900, 0, 50_900, target=earlier[0].target)])
        assert calls[-1].rewrite == (50_000, "as the prompt had changed")


def test_a_change_of_model_within_a_tier_names_the_model():
    calls = timeline_calls([turn(0, 0, 0, target=OPUS), turn(1, 0, 0)])
    assert calls[1].changed_from == OPUS


def test_a_model_with_no_cache_rewrites_nothing():
    rows = [turn(0, 0, 0), turn(1, 0, 0, target=OPUS)]
    assert [call.rewrite for call in timeline_calls(rows)] == [None, None]


def test_other_calls_do_not_break_a_run_and_a_change_or_a_task_does():
    def served(task=1, **changes):
        return turn(0, 0, 0, task=task, **{"tier_name": "sonnet"} | changes)

    rows = [
        served(None, kind="title_gen"),
        served(),
        served(agent="x"),
        served(span_type="router.judge"),
        served(status=529, outcome="failed", tier_name="opus"),
        served(),
        served(source="quota"),
        served(tier_name="opus"),
        served(2, tier_name="opus"),
        served(1, agent="x"),
    ]
    tasks = tasks_of(timeline_calls(rows))
    assert [task.number for task in tasks] == [1, 2]
    runs = [
        [(run[0].role, [call.number for call in run], run[0].changed_from) for run in task.runs]
        for task in tasks
    ]
    assert runs == [
        [
            ("Title", [1], None),
            ("Main agent", [2, 6], None),
            ("Subagent 1", [3], None),
            ("Judge", [4], None),
            ("Failed call", [5], None),
            ("Main agent", [7], None),
            ("Main agent", [8], "sonnet"),
        ],
        [("Main agent", [9], None), ("Subagent 1", [10], None)],
    ]
