import pytest

from tests.routing.driver import CAPABLE, COMPACTED, EDITING, EFFICIENT, TROUBLE
from tests.routing.scripted import (
    COMPOSITE,
    EASY,
    FAILURES,
    HARD,
    PASSIVE,
    SUBAGENT,
    TIERS,
    TIMEOUT,
    chance,
)

FRESH, RETAINED, FAIL_OPEN = "llm-classifier", "classifier_retained", "classifier_fail_open"


def with_judge(**keys):
    return COMPOSITE | {"classifier": {"target": "judge", **keys}}


def with_stage(**keys):
    return COMPOSITE | {"stage": TIERS | keys}


@pytest.mark.parametrize(("keys", "bar"), [({}, 0.5), ({"base_threshold": 0.8}, 0.8)])
def test_the_efficient_tier_serves_from_the_bar(judged, keys, bar):
    router = judged(with_judge(**keys), chance(bar, "unsupported"), chance(bar - 0.01))
    assert [router.route(), router.route(".")] == [(EFFICIENT, FRESH), (CAPABLE, FRESH)]


@pytest.mark.parametrize(
    ("trigger", "after_a_human_turn"),
    [
        ("user_turn", [(EFFICIENT, FRESH), (EFFICIENT, RETAINED)]),
        ("new_session", [(CAPABLE, RETAINED), (CAPABLE, RETAINED)]),
    ],
)
def test_a_verdict_holds_until_its_trigger(judged, trigger, after_a_human_turn):
    router = judged(with_judge(classify_trigger=trigger), HARD, EASY)
    routes = [router.route(calls) for calls in ("", "Read", "Read .", "Read . Edit")]
    assert routes == [(CAPABLE, FRESH), (CAPABLE, RETAINED), *after_a_human_turn]


@pytest.mark.parametrize(
    ("answer", "calls", "overruled", "retained"),
    [
        (EASY, TROUBLE, (CAPABLE, "override"), EFFICIENT),
        (EASY, "Read Read Read Grep!", (CAPABLE, "dimensions"), EFFICIENT),
        (HARD, EDITING, (EFFICIENT, "dimensions"), CAPABLE),
    ],
)
def test_strong_signals_overrule_the_verdict_for_as_long_as_they_last(
    judged, answer, calls, overruled, retained
):
    router = judged(with_stage(confidence_threshold=0.4), answer)
    router.serve()
    decisions = [router.serve(calls), router.serve("Read")]
    assert [(each.target, each.source) for each in decisions] == [overruled, (retained, RETAINED)]
    assert all(each.flip for each in decisions)


def test_a_human_turn_that_the_signals_decide_leaves_the_question_to_the_next(judged):
    router = judged(COMPOSITE, EASY)
    assert router.sources("", f"{TROUBLE} .", "Read", "Read") == [
        FRESH,
        "override",
        FRESH,
        RETAINED,
    ]


def test_a_hold_follows_a_rise_by_signals_and_asks_no_judge(judged):
    router = judged(with_stage(capable_hold_turns=2), EASY)
    sources = router.sources("", TROUBLE, TROUBLE, ".", "Read")
    assert sources == [FRESH, "override", "capable_hold", "capable_hold", FRESH]
    assert len(router.host.questions) == 2


def test_no_hold_follows_a_rise_by_verdict(judged):
    router = judged(with_stage(capable_hold_turns=2), EASY, HARD, EASY)
    assert [router.route(".")[0] for _ in range(3)] == [EFFICIENT, CAPABLE, EFFICIENT]


def test_a_compaction_keeps_the_session_on_capable(judged):
    router = judged(COMPOSITE, EASY)
    router.serve(headers=COMPACTED)
    assert (router.route("."), router.host.questions) == ((CAPABLE, "override"), [])


@pytest.mark.parametrize("outcome", FAILURES)
def test_with_no_verdict_the_efficient_tier_serves_until_the_next_trigger(judged, outcome):
    router = judged(COMPOSITE, FAILURES[outcome], HARD)
    decision = router.serve()
    assert (decision.target, decision.source) == (EFFICIENT, FAIL_OPEN)
    assert decision.judge_outcome == outcome
    assert [router.route(calls)[0] for calls in ("Read", "Read .")] == [EFFICIENT, CAPABLE]


def test_a_judge_that_fails_leaves_its_last_verdict_standing(judged):
    router = judged(COMPOSITE, HARD, TIMEOUT)
    router.serve()
    assert router.route(".") == (CAPABLE, FAIL_OPEN)


def test_a_verdict_is_retained_only_once_its_turn_is_accepted(judged):
    router = judged(COMPOSITE, HARD, EASY)
    assert router.propose().decision.target == CAPABLE
    assert router.route("Read") == (EFFICIENT, FRESH)


def test_a_slow_turn_does_not_undo_a_newer_verdict(judged):
    router = judged(COMPOSITE, EASY, HARD)
    router.serve()
    slow = router.propose("Read")
    router.serve(".")
    router.commit(slow)
    assert router.route("Read") == (CAPABLE, RETAINED)


def test_overlapping_turns_cannot_overspend_and_a_subagent_has_its_own_calls(judged):
    router = judged(COMPOSITE | {"max_judge_calls": 1}, HARD)
    pending = [router.begin(), router.begin()]
    assert [each.finish().decision.judge_outcome for each in pending] == ["ok", "budget_exhausted"]
    assert router.route(headers=SUBAGENT) == (CAPABLE, FRESH)


@pytest.mark.parametrize("passive", PASSIVE)
def test_a_request_outside_the_conversation_asks_no_judge(judged, passive):
    router = judged(COMPOSITE, HARD)
    assert router.route(**passive) == (EFFICIENT, FAIL_OPEN)
    router.serve()
    assert router.route(".", **passive) == (CAPABLE, RETAINED)


@pytest.mark.parametrize(("by_hash", "second"), [(True, RETAINED), (False, FRESH)])
def test_a_client_with_no_session_id_can_be_known_by_its_first_message(judged, by_hash, second):
    keys = with_judge(classify_trigger="new_session", message_hash_fallback=by_hash)
    assert judged(keys, HARD).sources("", "Read", session=None) == [FRESH, second]
