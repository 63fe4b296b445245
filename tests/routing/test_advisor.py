import pytest

from shunt.routing.advisor import read_verdict
from shunt.routing.host import Held
from tests.routing.driver import EFFICIENT
from tests.routing.scripted import (
    ADVISOR,
    CLOSING,
    FAILURES,
    PASSIVE,
    SUBAGENT,
    TIMEOUT,
    WORKING,
    held_reply,
    says,
)

PASS, APPROVED, EXHAUSTED = "advisor_pass", "advisor_approve", "advisor_exhausted"
FAIL_OPEN = "advisor_fail_open"
APPROVE, REDO = says("APPROVE"), says("REDO: run the tests")
PATTERN = {"gate_trigger": "pattern", "gate_trigger_pattern": r"(?i)\bfinished\b"}
CHECKPOINT = {"gate_stall_turns": 2, "max_reviews": 3}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("APPROVE", (False, "")),
        ("**Verdict:** approve. Well done.", (False, "Well done.")),
        ("<verdict>REDO\n1. Test it.\n2. Fix it.", (True, "1. Test it.\n2. Fix it.")),
        ("redo - do not approve this", (True, "do not approve this")),
        ("I cannot approve this.", None),
        ("Redoing it is needless.", None),
        ("", None),
    ],
)
def test_the_verdict_is_the_first_word(text, expected):
    assert read_verdict(text) == expected


def test_an_approved_reply_is_served_and_later_ones_are_not_held(judged):
    router = judged(ADVISOR, APPROVE)
    decisions = [router.serve(), router.serve()]
    assert [(each.target, each.source, each.release) for each in decisions] == [
        (EFFICIENT, APPROVED, True),
        (EFFICIENT, EXHAUSTED, False),
    ]
    assert router.host.holds == [EFFICIENT]


def test_a_redo_drops_the_reply_and_sends_the_executor_back_with_the_plan(judged):
    decision = judged(ADVISOR | {"redo_feedback_prefix": "Not yet."}, REDO).serve()
    assert (decision.target, decision.source, decision.release) == (
        EFFICIENT,
        "advisor_redo",
        False,
    )
    assert decision.appended == [
        {"role": "assistant", "content": CLOSING.message["content"]},
        {"role": "user", "content": [{"type": "text", "text": "Not yet.\n\nrun the tests"}]},
    ]


def test_a_redo_answers_each_call_of_the_dropped_reply(judged):
    router = judged(ADVISOR | PATTERN, REDO, held=held_reply("Finished.", "Read", "Bash"))
    *results, _plan = router.serve().appended[1]["content"]
    assert [(each["tool_use_id"], each["is_error"]) for each in results] == [
        ("held_Read", True),
        ("held_Bash", True),
    ]


def test_a_blank_reply_is_sent_back_as_a_valid_message(judged):
    dropped, _ = judged(ADVISOR, REDO, held=held_reply(" ")).serve().appended
    assert dropped["content"] == [{"type": "text", "text": "(no reply)"}]


@pytest.mark.parametrize(
    ("keys", "calls", "held", "source"),
    [
        ({}, "", CLOSING, APPROVED),
        ({}, "", WORKING, PASS),
        ({}, "", held_reply("Searching.", stop_reason="pause_turn"), PASS),
        ({"gate_min_tool_results": 2}, "Read", CLOSING, PASS),
        ({"gate_min_tool_results": 2}, "Read Edit", CLOSING, APPROVED),
        (PATTERN, "", CLOSING, PASS),
        (PATTERN, "", held_reply("It is FINISHED now.", "Read"), APPROVED),
    ],
)
def test_what_marks_a_closing_reply(judged, keys, calls, held, source):
    router = judged(ADVISOR | keys, APPROVE, held=held)
    decision = router.serve(calls)
    assert (decision.source, decision.release) == (source, True)
    assert len(router.host.questions) == (source == APPROVED)


def test_a_long_run_gets_one_checkpoint_and_its_closing_reply_a_review(judged):
    router = judged(ADVISOR | CHECKPOINT, APPROVE, held=WORKING)
    assert router.sources("Read", "Read Read", "Read Read Read") == [PASS, APPROVED, PASS]
    router.host.held = CLOSING
    assert router.serve("Read Read Read Read").source == APPROVED
    checkpoint, closing = (each.text.splitlines()[-1] for each in router.host.questions)
    assert checkpoint != closing


def test_a_checkpoint_with_no_verdict_is_due_again(judged):
    router = judged(ADVISOR | CHECKPOINT, APPROVE, TIMEOUT, APPROVE, held=WORKING)
    router.begin("Read Read").step().cancel()
    assert router.sources(*["Read Read"] * 3) == [FAIL_OPEN, APPROVED, PASS]


def test_each_session_and_subagent_has_its_own_reviews(judged):
    router = judged(ADVISOR | {"max_reviews": 2}, APPROVE, REDO, APPROVE)
    assert router.sources("", "", "") == [APPROVED, "advisor_redo", EXHAUSTED]
    assert router.serve(headers=SUBAGENT).source == router.serve(session="other").source == APPROVED


def test_a_review_is_spent_though_its_turn_is_never_accepted(judged):
    router = judged(ADVISOR, REDO)
    router.propose()
    assert router.serve().source == EXHAUSTED


def test_overlapping_turns_cannot_overspend(judged):
    router = judged(ADVISOR, APPROVE)
    reviewed, also_held = router.begin(), router.begin()
    reviewed.step()
    decisions = [also_held.finish().decision, router.serve(), reviewed.finish().decision]
    assert [(each.source, each.release) for each in decisions] == [
        (EXHAUSTED, True),
        (EXHAUSTED, False),
        (APPROVED, True),
    ]
    assert len(router.host.questions) == 1


def test_a_refund_leaves_an_overlapping_review_spent(judged):
    router = judged(ADVISOR | {"max_reviews": 2}, TIMEOUT, APPROVE)
    failing = router.begin().step()
    assert router.serve().source == APPROVED
    assert failing.finish().decision.source == FAIL_OPEN
    assert router.sources("", "") == [APPROVED, EXHAUSTED]


@pytest.mark.parametrize("outcome", FAILURES)
def test_a_review_with_no_verdict_serves_the_reply_and_is_refunded(judged, outcome):
    router = judged(ADVISOR, FAILURES[outcome], APPROVE)
    decision = router.serve()
    assert (decision.source, decision.release, decision.failure) == (FAIL_OPEN, True, None)
    assert decision.judge_outcome == outcome
    assert router.sources("", "") == [APPROVED, EXHAUSTED]


@pytest.mark.parametrize("outcome", FAILURES)
def test_without_fail_open_a_review_with_no_verdict_fails_the_turn(judged, outcome):
    router = judged(ADVISOR | {"fail_open": False}, FAILURES[outcome], APPROVE)
    decision = router.propose().decision
    assert (decision.source, decision.release) == ("gated_error", False)
    assert decision.failure.startswith('the review by "judge" failed: The judge')
    assert router.serve().source == APPROVED


def test_three_failed_reviews_end_the_reviewing(judged):
    assert judged(ADVISOR, TIMEOUT).sources(*[""] * 4) == [FAIL_OPEN] * 3 + [EXHAUSTED]


def test_a_cancelled_review_is_refunded_and_is_no_failure(judged):
    router = judged(ADVISOR, APPROVE)
    for _ in range(3):
        router.begin().step().cancel()
    assert len(router.host.questions) == 3
    assert router.sources("", "") == [APPROVED, EXHAUSTED]


def test_a_refunded_review_still_counts_as_a_judge_call(judged):
    router = judged(ADVISOR | {"max_judge_calls": 1}, APPROVE)
    router.begin().step().cancel()
    decision = router.serve()
    assert (decision.source, decision.judge_outcome) == (FAIL_OPEN, "budget_exhausted")


@pytest.mark.parametrize(
    ("held", "release", "failure"),
    [
        (Held("broken", cause="was cut"), False, "The held turn was cut"),
        (Held("error"), True, None),
        (Held("overflow"), True, None),
    ],
)
def test_a_held_turn_that_fails_costs_no_review(judged, held, release, failure):
    router = judged(ADVISOR, APPROVE, held=held)
    decision = router.propose().decision
    assert (decision.source, decision.release, decision.failure) == (
        "gated_error",
        release,
        failure,
    )
    router.host.held = CLOSING
    assert router.serve().source == APPROVED


@pytest.mark.parametrize("passive", PASSIVE)
def test_a_request_outside_the_conversation_is_not_held(judged, passive):
    router = judged(ADVISOR, APPROVE)
    assert (router.route(**passive), router.host.holds) == ((EFFICIENT, PASS), [])


def test_the_question_follows_the_config(judged):
    keys = {"advisor_max_tokens": 99, "advisor_temperature": 0.5, "reviewer_system_prompt": "Look."}
    router = judged(ADVISOR | keys, APPROVE)
    router.serve()
    [asked] = router.host.questions
    assert (asked.judge, asked.system) == ("judge", "Look.")
    assert (asked.max_tokens, asked.temperature) == (99, 0.5)


@pytest.mark.parametrize(("keys", "whole"), [({}, True), ({"transcript_max_chars": 256}, False)])
def test_a_long_transcript_loses_its_middle(judged, keys, whole):
    router = judged(ADVISOR | keys, APPROVE)
    router.serve("Read Read Grep Read Read Read Edit")
    text = router.host.questions[0].text
    assert all(part in text for part in ("Fix it.", "Edit", "All done."))
    assert ("Grep" in text) == whole
