import pytest

from tests.routing.driver import CAPABLE, COMPACTED, EDITING, EFFICIENT, TROUBLE, conversation

LOW_BARS = {"confidence_threshold": 0.4, "deescalate_threshold": 0.4}
NOTES = {"handoff_notes": {"escalation_note": "Up.", "deescalation_note": "Down."}}


@pytest.mark.parametrize(
    ("calls", "target", "source", "score"),
    [
        ("", EFFICIENT, "no_signal", None),
        ("Read Grep!", EFFICIENT, "fall_open", 0.4621),
        ("Read Read Read", EFFICIENT, "fall_open", 0),
        ("Read Read Read Read", EFFICIENT, "fall_open", 0.4621),
        ("Read Read Read Grep!", CAPABLE, "dimensions", 0.7616),
        ("Bash Bash Bash! Bash", CAPABLE, "dimensions", 0.7616),
        ("Read Read eDiT Grep!", EFFICIENT, "fall_open", 0.3215),
        (EDITING, EFFICIENT, "fall_open", -0.4621),
        (TROUBLE, CAPABLE, "override", None),
        ("Agent!", CAPABLE, "override", None),
        ("Bash! Bash! . .", CAPABLE, "dimensions", 0.7616),
        ("Bash! Bash! Edit Edit Edit", EFFICIENT, "fall_open", -0.4621),
    ],
)
def test_the_estimate(driver, calls, target, source, score):
    decision = driver().propose(calls).as_json()
    assert (decision["target"], decision["source"], decision["score"]) == (target, source, score)
    assert not decision["flip"]


def test_system_messages_do_not_count_towards_a_stall(driver):
    messages = [*conversation("Read Read Read"), *[{"role": "system", "content": "Note."}] * 3]
    assert driver().serve(messages=messages).signals["exploring"] == 0


def test_a_tool_classed_as_new_is_progress(driver):
    router = driver({"tool_semantics": {"new": ["Deploy"]}})
    assert router.serve("Read Read Read Deploy").score == 0


def test_it_goes_up_at_once_and_stays_there(driver):
    router = driver()
    router.serve()
    assert router.serve(TROUBLE).flip
    assert {router.route(EDITING) for _ in range(10)} == {(CAPABLE, "sticky")}


def test_evidence_for_efficient_waits_for_the_dwell(driver):
    router = driver(LOW_BARS)
    router.serve(TROUBLE)
    assert [router.route(EDITING)[0] for _ in range(3)] == [CAPABLE, CAPABLE, EFFICIENT]


def test_evidence_for_efficient_must_pass_the_higher_bar(driver):
    router = driver({"confidence_threshold": 0.4, "min_dwell_turns": 0})
    router.serve(TROUBLE)
    assert router.route(EDITING) == (CAPABLE, "sticky")


def test_trouble_inside_the_hold_does_not_renew_it(driver):
    router = driver(LOW_BARS | {"capable_hold_turns": 2, "min_dwell_turns": 0})
    sources = [router.route(calls)[1] for calls in ("", TROUBLE, TROUBLE, EDITING, EDITING)]
    assert sources == ["no_signal", "override", "capable_hold", "capable_hold", "dimensions"]


def test_a_compaction_marks_the_pin_for_good(driver):
    router = driver(LOW_BARS)
    router.serve()
    assert router.serve(headers=COMPACTED).flip
    assert {router.route(EDITING) for _ in range(5)} == {(CAPABLE, "override")}


def test_without_a_session_a_compaction_counts_for_one_turn(driver):
    router = driver()
    assert router.route(session=None, headers=COMPACTED) == (CAPABLE, "override")
    assert router.route(session=None) == (EFFICIENT, "no_signal")


def test_a_note_goes_with_each_flip_and_no_other_turn(driver):
    router = driver(LOW_BARS | NOTES | {"min_dwell_turns": 0})
    notes = [router.serve(calls).note for calls in (TROUBLE, EDITING, EDITING, TROUBLE, TROUBLE)]
    assert notes == [None, "Down.", None, "Up.", None]


def test_a_refused_turn_keeps_its_note_for_the_retry(driver):
    router = driver(NOTES)
    router.serve()
    assert router.propose(TROUBLE, token_count=True).decision.note is None
    assert router.propose(TROUBLE).decision.note == "Up."
    assert router.serve(TROUBLE).note == "Up."
