import pytest

from shunt.routing.host import Held
from tests.routing.driver import CAPABLE, EFFICIENT
from tests.routing.scripted import (
    ESCALATION,
    FAILURES,
    PASSIVE,
    SUBAGENT,
    TIMEOUT,
    UNNAMED_SUBAGENT,
    escalate,
    held_reply,
)

WEAK, LATCH, FAIL_OPEN = "escalation_weak", "escalation_latch", "classifier_fail_open"
YES, NO = escalate(True), escalate(False)
AT_ONCE = ESCALATION | {"escalation": {"confirmations": 1}}


def test_the_held_reply_is_served_until_the_turn_that_escalates(judged):
    router = judged(ESCALATION, YES)
    decisions = [router.serve() for _ in range(3)]
    assert [(each.target, each.source, each.release, each.flip) for each in decisions] == [
        (EFFICIENT, WEAK, True, False),
        (CAPABLE, LATCH, False, True),
        (CAPABLE, LATCH, False, False),
    ]
    assert (router.host.holds, len(router.host.questions)) == ([EFFICIENT] * 2, 2)


@pytest.mark.parametrize(
    ("confirmations", "answers"),
    [(1, [NO, YES]), (2, [YES, NO, YES, YES]), (3, [YES, YES, NO, YES, YES, YES])],
)
def test_the_confirmations_must_come_in_a_row(judged, confirmations, answers):
    router = judged(ESCALATION | {"escalation": {"confirmations": confirmations}}, *answers)
    assert [router.serve().source for _ in answers] == [WEAK] * (len(answers) - 1) + [LATCH]


@pytest.mark.parametrize("outcome", FAILURES)
def test_a_judge_that_fails_lets_the_weak_reply_through_and_leaves_the_streak(judged, outcome):
    router = judged(ESCALATION, YES, FAILURES[outcome], YES)
    router.serve()
    decision = router.serve()
    assert (decision.target, decision.source, decision.release) == (EFFICIENT, FAIL_OPEN, True)
    assert decision.judge_outcome == outcome
    assert router.serve().source == LATCH


def test_the_streak_and_the_latch_move_only_when_a_turn_is_accepted(judged):
    router = judged(ESCALATION, YES, YES, YES, NO)
    assert router.propose().decision.source == WEAK
    assert router.serve().source == WEAK
    assert router.propose().decision.source == LATCH
    assert router.serve().source == WEAK


def test_overlapping_verdicts_all_count_towards_the_streak(judged):
    router = judged(ESCALATION | {"escalation": {"confirmations": 3}}, YES)
    for routed in [router.propose(), router.propose()]:
        assert router.commit(routed).decision.source == WEAK
    assert router.serve().source == LATCH


def test_a_slow_turn_does_not_undo_the_latch(judged):
    router = judged(AT_ONCE, NO, YES, NO)
    slow = router.propose()
    router.serve()
    router.commit(slow)
    assert router.route() == (CAPABLE, LATCH)


@pytest.mark.parametrize("headers", [{}, SUBAGENT, UNNAMED_SUBAGENT])
def test_any_agent_can_latch_its_whole_session_and_no_other(judged, headers):
    router = judged(AT_ONCE, YES, NO)
    router.serve(headers=headers)
    for agent in ({}, SUBAGENT, {"agent-id": "b"}, UNNAMED_SUBAGENT):
        assert router.route(headers=agent) == (CAPABLE, LATCH)
    assert router.route(session="other") == (EFFICIENT, WEAK)


def test_each_agent_has_its_own_streak(judged):
    router = judged(ESCALATION, YES)
    agents = ({}, SUBAGENT, UNNAMED_SUBAGENT, SUBAGENT)
    assert [router.serve(headers=agent).source for agent in agents] == [WEAK, WEAK, WEAK, LATCH]


def test_the_latch_lasts_until_the_session_and_its_subagents_are_idle_for_an_hour(judged):
    router = judged(AT_ONCE, YES, NO)
    router.serve()
    for pause, headers, source in ((3600, SUBAGENT, LATCH), (3600, {}, LATCH), (3601, {}, WEAK)):
        router.time += pause
        assert router.serve(headers=headers).source == source


def test_without_a_session_nothing_latches(judged):
    assert judged(AT_ONCE, YES, NO).sources("", "", session=None) == [LATCH, WEAK]


@pytest.mark.parametrize("outcome", ["broken", "overflow"])
def test_a_weak_reply_that_breaks_sends_that_one_turn_to_the_strong_model(judged, outcome):
    router = judged(ESCALATION, NO, held=Held(outcome, cause="was cut"))
    decision = router.serve()
    assert (decision.target, decision.source) == (CAPABLE, "escalation_fallback")
    assert (decision.reason, decision.release) == ("The held turn was cut", False)
    assert not router.host.questions
    router.host.held = held_reply("Whole.")
    assert router.route() == (EFFICIENT, WEAK)


def test_an_error_is_passed_on_unjudged(judged):
    router = judged(AT_ONCE, YES, held=Held("error"))
    decision = router.propose().decision
    assert (decision.target, decision.source, decision.release) == (EFFICIENT, "gated_error", True)
    assert not router.host.questions


def test_once_the_calls_are_spent_no_reply_is_held(judged):
    router = judged(ESCALATION | {"max_judge_calls": 2}, TIMEOUT, NO)
    router.serve()
    router.propose()
    decision = router.serve()
    assert (decision.target, decision.source, decision.release) == (EFFICIENT, FAIL_OPEN, False)
    assert (decision.judge_outcome, len(router.host.holds)) == ("budget_exhausted", 2)


def test_a_turn_that_loses_the_last_call_to_another_still_serves_its_held_reply(judged):
    router = judged(ESCALATION | {"max_judge_calls": 1}, NO)
    first, second = router.begin(), router.begin()
    first.step()
    decision = second.finish().decision
    assert (decision.judge_outcome, decision.release) == ("budget_exhausted", True)
    assert (first.finish().decision.judge_outcome, len(router.host.questions)) == ("ok", 1)


@pytest.mark.parametrize("passive", PASSIVE)
def test_a_request_outside_the_conversation_is_not_held_but_follows_the_latch(judged, passive):
    router = judged(AT_ONCE, YES)
    assert (router.route(**passive), router.host.holds) == ((EFFICIENT, WEAK), [])
    router.serve()
    assert router.route(**passive) == (CAPABLE, LATCH)


def test_the_judge_sees_the_task_the_last_turns_and_the_held_reply_cut_to_size(judged):
    window = {"recent_turn_window": 1, "window_message_chars": 50}
    keys = {"escalation": window, "prompt": "Be strict.", "max_output_tokens": 99}
    router = judged(ESCALATION | keys, NO, held=held_reply(f"Start {'x' * 50} end."))
    router.serve("Grep Edit")
    [question] = router.host.questions
    parts = ("Fix it.", "Grep", "Edit", "Start", "x" * 50, "x end.")
    shown = [part for part in parts if part in question.text]
    assert shown == ["Fix it.", "Edit", "Start", "x end."]
    assert (question.judge, question.system, question.max_tokens) == ("judge", "Be strict.", 99)
