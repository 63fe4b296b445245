"""`llm_classifier` in its capability and custom modes."""

import json

import pytest

from tests.routing.driver import CAPABLE, EFFICIENT
from tests.routing.scripted import (
    CAPABILITY,
    CUSTOM,
    EASY,
    FAILURES,
    HARD,
    PASSIVE,
    SMALLEST,
    SUBAGENT,
    TIMEOUT,
    UNNAMED_SUBAGENT,
    chance,
    says,
    verdict,
)

FRESH, RETAINED, FAIL_OPEN = "llm-classifier", "classifier_retained", "classifier_fail_open"
ONCE = {"classify_trigger": "new_session"}


@pytest.mark.parametrize(
    ("boundary", "bar"),
    [("supported", 0.1), ("uncertain", 0.2), ("unmatched", 0.2), ("unsupported", 0.3)],
)
def test_the_weak_model_serves_from_the_bar_which_doubt_raises(judged, boundary, bar):
    # In floating point, 0.1 + 2 * 0.1 is over 0.3.
    bars = {"base_threshold": 0.1, "threshold_step": 0.1}
    router = judged(CAPABILITY | bars, chance(bar, boundary), chance(bar - 0.01, boundary))
    assert [router.route(), router.route()] == [(EFFICIENT, FRESH), (CAPABLE, FRESH)]


def test_the_reason_has_the_figures_but_not_the_judges_words(judged):
    assert judged(CAPABILITY, chance(0.8)).serve().reason == (
        "The judge gave the cheaper model a chance of 80% (supported), against a threshold of 50%"
    )


def test_a_verdict_may_be_in_a_code_fence(judged):
    router = judged(CAPABILITY, says(f"Here it is:\n```json\n{EASY.text}\n```"))
    assert router.route() == (EFFICIENT, FRESH)


def test_a_verdict_of_the_wrong_shape_is_no_verdict(judged):
    wrong = [chance(1.1), chance(-0.1), chance("1"), chance(1, "sure"), verdict(p_solve=1)]
    router = judged(CAPABILITY, *wrong)
    assert {router.serve().judge_outcome for _ in wrong} == {"unparseable"}


@pytest.mark.parametrize("outcome", FAILURES)
@pytest.mark.parametrize(("keys", "target"), [(CAPABILITY, CAPABLE), (CUSTOM, EFFICIENT)])
def test_a_judge_that_fails_leaves_the_turn_to_the_default(judged, keys, target, outcome):
    decision = judged(keys, FAILURES[outcome]).serve()
    assert (decision.target, decision.source) == (target, FAIL_OPEN)
    assert (decision.judge_outcome, decision.would_judge) == (outcome, False)


@pytest.mark.parametrize(
    ("trigger", "sources"),
    [
        ("every_request", [FRESH, FRESH, FRESH, FRESH]),
        ("user_turn", [FRESH, RETAINED, FRESH, RETAINED]),
        ("new_session", [FRESH, RETAINED, RETAINED, RETAINED]),
    ],
)
@pytest.mark.parametrize(("keys", "answer"), [(CAPABILITY, EASY), (CUSTOM, verdict(group="easy"))])
def test_the_trigger_says_when_the_judge_is_asked(judged, keys, answer, trigger, sources):
    router = judged(keys | {"classify_trigger": trigger}, answer)
    assert router.sources("", "Read", "Read .", "Read . Edit") == sources
    assert len(router.host.questions) == sources.count(FRESH)


def test_only_a_change_of_target_is_a_flip(judged):
    router = judged(CAPABILITY, HARD, HARD, EASY, TIMEOUT)
    assert [router.serve().flip for _ in range(4)] == [False, False, True, True]


def test_a_verdict_is_retained_only_once_its_turn_is_accepted(judged):
    router = judged(CAPABILITY | ONCE, HARD, EASY)
    assert router.propose().decision.target == CAPABLE
    assert [router.route(), router.route()] == [(EFFICIENT, FRESH), (EFFICIENT, RETAINED)]


def test_a_subagent_gets_its_own_verdict(judged):
    router = judged(CAPABILITY | ONCE, HARD, EASY)
    router.serve()
    assert router.route(headers=SUBAGENT) == (EFFICIENT, FRESH)
    assert router.sources("", "", headers=UNNAMED_SUBAGENT) == [FRESH, FRESH]
    assert router.route() == (CAPABLE, RETAINED)


@pytest.mark.parametrize(("by_hash", "second"), [(True, RETAINED), (False, FRESH)])
def test_a_client_with_no_session_id_can_be_known_by_its_first_message(judged, by_hash, second):
    router = judged(CAPABILITY | ONCE | {"message_hash_fallback": by_hash}, EASY)
    assert router.sources("", "Read", session=None) == [FRESH, second]
    other = [{"role": "user", "content": "Another task."}]
    assert router.serve(session=None, messages=other).source == FRESH


@pytest.mark.parametrize("passive", PASSIVE)
def test_a_request_outside_the_conversation_asks_no_judge(judged, passive):
    router = judged(CAPABILITY | {"classify_trigger": "user_turn"}, EASY)
    assert router.route(**passive) == (CAPABLE, FAIL_OPEN)
    router.serve()
    assert router.route(".", **passive) == (EFFICIENT, RETAINED)
    assert len(router.host.questions) == 1


def test_a_preview_says_that_it_would_judge_and_spends_nothing(judged):
    router = judged(CAPABILITY | {"max_judge_calls": 1}, EASY)
    decision = router.preview()
    assert (decision.target, decision.would_judge, decision.judge_outcome) == (CAPABLE, True, None)
    assert router.route() == (EFFICIENT, FRESH)


def test_each_session_and_subagent_has_eight_calls(judged):
    router = judged(CAPABILITY, EASY)
    decisions = [router.serve() for _ in range(9)]
    assert [each.judge_outcome for each in decisions] == ["ok"] * 8 + ["budget_exhausted"]
    assert (decisions[-1].target, decisions[-1].source) == (CAPABLE, FAIL_OPEN)
    assert len(router.host.questions) == 8
    assert router.route(headers=SUBAGENT) == router.route(session="other") == (EFFICIENT, FRESH)


def test_a_call_is_spent_whatever_becomes_of_it_or_its_turn(judged):
    router = judged(CAPABILITY | {"max_judge_calls": 4}, TIMEOUT, EASY)
    router.serve()
    router.propose()
    router.begin().cancel()
    assert [router.serve().judge_outcome for _ in range(2)] == ["ok", "budget_exhausted"]


def test_overlapping_turns_cannot_overspend(judged):
    router = judged(CAPABILITY | {"max_judge_calls": 2}, EASY)
    pending = [router.begin() for _ in range(4)]
    outcomes = [router.commit(each.finish()).decision.judge_outcome for each in pending]
    assert outcomes == ["ok", "ok", "budget_exhausted", "budget_exhausted"]
    assert router.serve().judge_outcome == "budget_exhausted"


def test_of_overlapping_turns_that_make_one_flip_only_the_first_counts_it(judged):
    router = judged(CAPABILITY, EASY, HARD)
    router.serve()
    overlapping = [router.propose(), router.propose()]
    assert [router.commit(each).decision.flip for each in overlapping] == [True, False]


@pytest.mark.parametrize(
    ("window", "shown"),
    [({}, ["Fix it.", "Go on."]), ({"recent_turn_window": 1}, ["Fix it.", "Edit"])],
)
def test_what_the_judge_sees_of_the_conversation(judged, window, shown):
    router = judged(CAPABILITY | window, EASY)
    router.serve("Grep . Edit")
    text = router.host.questions[0].text
    assert [part for part in ("Fix it.", "Grep", "Go on.", "Edit") if part in text] == shown


@pytest.mark.parametrize("keys", [CAPABILITY, CUSTOM])
def test_the_question_follows_the_config(judged, keys):
    router = judged(keys | {"prompt": "Be strict.", "max_output_tokens": 99}, EASY)
    router.serve()
    [question] = router.host.questions
    assert (question.judge, question.system, question.max_tokens) == ("judge", "Be strict.", 99)


def test_a_custom_judge_gets_the_schema_both_ways(judged):
    router = judged(CUSTOM, verdict(group="easy"))
    router.serve()
    [question] = router.host.questions
    assert question.schema == json.loads(CUSTOM["response_schema"])
    assert CUSTOM["response_schema"] in question.text


def test_the_first_model_of_the_named_group_serves(judged):
    router = judged(CUSTOM, verdict(group="hard"), verdict(group="easy"))
    assert [router.route(), router.route()] == [(CAPABLE, FRESH), (SMALLEST, FRESH)]


@pytest.mark.parametrize(
    "fields",
    [{"group": "other"}, {"group": "judge"}, {"group": ["hard"]}, {}, {"group": "hard", "sure": 1}],
    ids=["unknown", "the judge", "not a string", "missing", "against the schema"],
)
def test_a_verdict_that_names_no_group_is_no_verdict(judged, fields):
    decision = judged(CUSTOM, verdict(**fields)).serve()
    assert (decision.target, decision.judge_outcome) == (EFFICIENT, "unparseable")


def test_the_selector_is_a_json_pointer(judged):
    policy = {"type": "target_selector", "selector": "/a~1b/1/~0"}
    router = judged(CUSTOM | {"policy": policy}, verdict(**{"a/b": [{"~": "hard"}, {"~": "easy"}]}))
    assert router.route() == (SMALLEST, FRESH)


def test_as_an_overlay_it_judges_each_subagent_once_and_never_the_main_agent(judged):
    router = judged({}, verdict(group="easy"), verdict(group="hard"), entry={"subagents": CUSTOM})
    assert router.route() == (EFFICIENT, "no_signal")
    routes = [router.route(".", headers={"agent-id": agent}) for agent in "aba"]
    assert routes == [(SMALLEST, FRESH), (CAPABLE, FRESH), (SMALLEST, RETAINED)]
