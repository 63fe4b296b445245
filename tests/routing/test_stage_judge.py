"""The stage router's judge, which decides the turns that the signals leave open."""

import pytest

from tests.routing.driver import CAPABLE, COMPACTED, EFFICIENT, TROUBLE
from tests.routing.scripted import EASY, FAILURES, HARD, PASSIVE, SUBAGENT, TIMEOUT, chance

JUDGED, OPEN = "llm-classifier", "fall_open"
UNDECIDED = "Read"
CAPABLE_FIRST = {"picker": "capable_first"}


def with_judge(**keys):
    return {"classifier": {"target": "judge", **keys}}


@pytest.mark.parametrize(("keys", "bar"), [({}, 0.5), ({"base_threshold": 0.8}, 0.8)])
def test_the_efficient_tier_serves_from_the_bar(judged, keys, bar):
    router = judged(with_judge(**keys), chance(bar, "unsupported"), chance(bar - 0.01))
    assert [router.route(UNDECIDED) for _ in range(2)] == [(EFFICIENT, JUDGED), (CAPABLE, JUDGED)]


@pytest.mark.parametrize(
    ("calls", "request_", "source"),
    [
        ("", {}, "no_signal"),
        (TROUBLE, {}, "override"),
        ("Read Read Read Grep!", {}, "dimensions"),
        (UNDECIDED, {"headers": COMPACTED}, "override"),
        *[(UNDECIDED, passive, OPEN) for passive in PASSIVE],
    ],
)
def test_no_judge_is_asked_about_any_other_turn(judged, calls, request_, source):
    router = judged(with_judge(), HARD)
    assert (router.serve(calls, **request_).source, router.host.questions) == (source, [])


@pytest.mark.parametrize(
    ("trigger", "sources"),
    [
        ("every_request", [JUDGED, JUDGED, JUDGED]),
        ("user_turn", [OPEN, JUDGED, OPEN]),
        ("new_session", [JUDGED, OPEN, OPEN]),
    ],
)
def test_the_trigger_says_when_the_judge_is_asked(judged, trigger, sources):
    router = judged(with_judge(classify_trigger=trigger), EASY)
    assert router.sources("Read", "Read .", "Read . Edit") == sources


def test_a_verdict_for_capable_pins_the_session_but_not_its_subagents(judged):
    router = judged(with_judge(), HARD, EASY)
    router.serve()
    assert router.serve(UNDECIDED).flip
    assert {router.route(UNDECIDED) for _ in range(5)} == {(CAPABLE, "sticky")}
    assert router.route(UNDECIDED, headers=SUBAGENT) == (EFFICIENT, JUDGED)


def test_a_verdict_for_efficient_waits_for_the_dwell(judged):
    router = judged(with_judge() | CAPABLE_FIRST, EASY)
    router.serve()
    routes = [router.route(UNDECIDED) for _ in range(3)]
    assert routes == [(CAPABLE, "sticky"), (CAPABLE, "sticky"), (EFFICIENT, JUDGED)]


@pytest.mark.parametrize("outcome", FAILURES)
@pytest.mark.parametrize(("picker", "target"), [({}, EFFICIENT), (CAPABLE_FIRST, CAPABLE)])
def test_a_judge_that_fails_leaves_the_turn_to_the_picker(judged, picker, target, outcome):
    decision = judged(with_judge() | picker, FAILURES[outcome]).serve(UNDECIDED)
    assert (decision.target, decision.source, decision.judge_outcome) == (target, OPEN, outcome)


def test_a_session_that_is_judged_once_is_not_judged_again_after_a_failure(judged):
    router = judged(with_judge(classify_trigger="new_session"), TIMEOUT, HARD)
    assert router.sources(UNDECIDED, UNDECIDED) == [OPEN, OPEN]


def test_a_verdict_counts_only_once_its_turn_is_accepted(judged):
    router = judged(with_judge(classify_trigger="new_session"), HARD, EASY)
    assert router.propose(UNDECIDED).decision.target == CAPABLE
    assert router.route(UNDECIDED) == (EFFICIENT, JUDGED)


def test_overlapping_turns_cannot_overspend(judged):
    router = judged(with_judge() | {"max_judge_calls": 1}, HARD)
    pending = [router.begin(UNDECIDED), router.begin(UNDECIDED)]
    decisions = [each.finish().decision for each in pending]
    assert [(each.source, each.judge_outcome) for each in decisions] == [
        (JUDGED, "ok"),
        (OPEN, "budget_exhausted"),
    ]


def test_trouble_that_comes_while_the_judge_thinks_outweighs_its_verdict(judged):
    router = judged(with_judge(), EASY)
    waiting = router.begin(UNDECIDED)
    router.serve(TROUBLE)
    decision = waiting.finish().decision
    assert (decision.target, decision.source) == (CAPABLE, "sticky")


@pytest.mark.parametrize(
    ("keys", "note"), [({}, None), ({"only_on_wrong_signal_escalation": False}, "Up.")]
)
def test_a_flip_by_the_judge_has_a_note_only_if_that_is_asked_for(judged, keys, note):
    router = judged(with_judge() | {"handoff_notes": {"escalation_note": "Up.", **keys}}, HARD)
    router.serve()
    decision = router.serve(UNDECIDED)
    assert (decision.flip, decision.note) == (True, note)
