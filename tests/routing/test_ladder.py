"""The ladder's rules, a session at a time."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shunt.routing.session import encode_state
from shunt.wire.usage import Usage
from tests.routing.driver import COMPACTED
from tests.support.histories import (
    APPROVAL,
    DENIAL,
    EDIT,
    FAILS,
    GREEN,
    PASSES,
    PLAN_MODE,
    READ,
    RED,
    STRUGGLE,
    bash,
    call,
    history,
)
from tests.support.turns import HAIKU, OPUS, SONNET

TIERS = [
    {"name": "haiku", "target": HAIKU},
    {"name": "sonnet", "target": SONNET, "effort": "high"},
    {"name": "opus", "target": OPUS, "effort": "medium"},
    {"name": "deep", "target": OPUS, "effort": "xhigh"},
]
BALANCED = {"type": "ladder", "tiers": TIERS, "start": "sonnet", "ceiling": "opus"}
THRIFTY = {"start": "opus", "execute": "haiku"}
# A rewrite pays back at once after the first, and takes over 20 turns after the second.
SHORT = Usage(output=2000, cache_write_5m=5000)
LONG = Usage(output=10, cache_write_5m=300_000)
TASK = "Fix the totals in the report"
SUMMARY = "This session is being continued from a previous conversation. Summary: that's wrong."
ESCAPE = "[Request interrupted by user]"


class Session:
    """Sends a turn after each step, as a client does."""

    def __init__(self, driver):
        self.driver, self.steps, self.usage = driver, [], SHORT

    def after(self, *steps, **request):
        for at, step in enumerate(steps):
            self.steps.append(step)
            if steps[at + 1 : at + 2] != (PLAN_MODE,):
                messages = history(*self.steps)
                self.last = self.driver.serve(messages=messages, usage=self.usage, **request)
        return self.last.tier, self.last.source


@pytest.fixture
def session(driver):
    return lambda keys=None: Session(driver(BALANCED | (keys or {})))


def test_routine_work_stays_on_start(session):
    assert session().after(TASK, READ, EDIT, FAILS, EDIT, FAILS, EDIT, PASSES) == (
        "sonnet",
        "steady",
    )


def test_a_check_that_keeps_failing_climbs_and_comes_down_when_it_passes(session):
    work = session()
    assert work.after(TASK, *STRUGGLE) == ("opus", "struggle")
    assert work.last.reason == "`pytest` has failed 3 times with the same error"
    assert (work.last.flip, work.last.excerpt) == (True, "pytest -q tests/test_a.py")
    assert work.after(EDIT, bash("pytest tests/test_b.py", GREEN)) == ("opus", "steady")
    assert work.last.reason == "Staying on opus: `pytest` is still failing"
    assert work.after(PASSES) == ("sonnet", "recovered")


def crash(command, error):
    return bash(command, f"Exit code 1\n{error}Error: no", error=True)


ERRORS = ("Key", "Type", "Name", "Value", "Index")


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([crash("pytest", e) for e in ERRORS[:3]], "`pytest` has failed 3 times in a row"),
        (
            [step for e in ERRORS for step in (EDIT, crash("python repro.py", e))],
            "A test script has failed 5 times in a row",
        ),
        ([EDIT, crash("python app.py", "Key")] * 4, "The same error has come 4 times"),
        ([crash("python app.py", e) for e in ERRORS], "5 calls in a row have failed"),
        (
            [bash(f"python -c '{'x' * 2985}'")] * 15,
            "The task is unfinished after 45 KB of commands and edits",
        ),
    ],
)
def test_each_sign_of_struggle_climbs_at_its_threshold(session, steps, reason):
    work = session()
    assert work.after(TASK, *steps[:-1]) == ("sonnet", "steady")
    assert (work.after(steps[-1]), work.last.reason) == (("opus", "struggle"), reason)


@pytest.mark.parametrize(
    "steps",
    [
        [DENIAL] * 6,
        [bash("grep -r missing .", "Exit code 1", error=True)] * 6,
        [bash("cat last-run.txt", RED)] * 6,
        [call("Edit", "<tool_use_error>File has not been read yet.", error=True)] * 6,
        [FAILS, PASSES] * 6,
        [call("Write", content="x" * 50_000)] * 20,
        [FAILS, FAILS, "Now the other one", FAILS, FAILS],
    ],
    ids=["denied", "no match", "a log", "unread", "mended", "a large feature", "two tasks"],
)
def test_what_is_no_struggle(session, steps):
    work = session({"payback_turns": 1})
    work.usage = LONG
    assert work.after(TASK, *steps) == ("sonnet", "steady")


@pytest.mark.parametrize(("patience", "failures"), [(0.5, 2), (2, 6)])
def test_patience_scales_the_threshold(session, patience, failures):
    work = session({"patience": patience})
    assert work.after(TASK, *[FAILS] * (failures - 1))[0] == "sonnet"
    assert work.after(FAILS)[0] == "opus"


def test_struggle_starts_again_after_each_climb_and_ends_at_the_ceiling(session):
    work = session({"start": "haiku"})
    work.after(TASK)
    tiers = [work.after(FAILS)[0] for _ in range(9)]
    assert tiers == ["haiku"] * 2 + ["sonnet"] * 3 + ["opus"] * 4
    assert work.last.reason.endswith("; opus is the ceiling")


def test_with_no_session_the_history_alone_gives_the_same_tiers(session):
    steps = ["Begin", READ, "That's wrong", *STRUGGLE, READ, *STRUGGLE, READ]
    known, unknown = (session({"start": "haiku", "ceiling": "deep"}) for _ in range(2))
    tiers = [known.after(step)[0] for step in steps]
    assert [unknown.after(step, session=None)[0] for step in steps] == tiers
    assert tiers[-1] == "deep"


def test_a_turn_that_is_sent_again_counts_once(session):
    work = session({"start": "haiku"})
    for steps in ([TASK, FAILS, FAILS], [FAILS], ["That's wrong"]):
        tier = work.after(*steps)[0]
        assert work.driver.serve(messages=history(*work.steps)).tier == tier


def test_a_rewind_forgets_the_failures_that_it_removed(session):
    work = session()
    work.after(TASK, READ, FAILS, FAILS)
    del work.steps[2:]
    assert work.after(FAILS, FAILS)[0] == "sonnet"
    assert work.after(FAILS)[0] == "opus"


def test_a_changed_history_does_not_climb_again_for_the_same_failures(session):
    work = session({"start": "haiku"})
    work.after(TASK, *STRUGGLE, READ)
    work.steps[-1] = EDIT
    assert work.after(READ) == ("sonnet", "steady")


@pytest.mark.parametrize(
    ("prompt", "tier"),
    [
        ("#deep why does it hang?", "deep"),
        ("Rename it. #Haiku.", "haiku"),
        ("Please ultrathink about it", "opus"),
        ("#haiku and ultrathink", "haiku"),
    ],
)
def test_a_prompt_asks_for_a_tier_for_one_task(session, prompt, tier):
    work = session()
    assert work.after(TASK, prompt, *STRUGGLE, PASSES) == (tier, "asked")
    assert (work.after("Next"), work.last.flip) == (("sonnet", "steady"), True)


@pytest.mark.parametrize(
    "step",
    [
        "Use the #opus channel",
        "#opusplan it",
        "Open ultrathink.py",
        ["<system-reminder>#opus ultrathink That's wrong</system-reminder>", "Go on"],
        "<task-notification>ultrathink. That's wrong</task-notification>",
        call("Read", "Plan mode is active.\nThat's wrong, ultrathink #opus"),
    ],
)
def test_only_what_the_person_typed_counts(session, step):
    assert session().after(TASK, step) == ("sonnet", "steady")


def test_a_subagents_instruction_neither_asks_nor_corrects_but_it_can_struggle(session):
    work, headers = session(), {"agent-id": "a"}
    assert work.after("#opus look", "That's wrong", headers=headers) == ("sonnet", "steady")
    assert work.after(*STRUGGLE, headers=headers) == ("opus", "struggle")


def test_plan_mode_lasts_until_a_plan_is_approved(session):
    work = session()
    assert work.after(TASK, PLAN_MODE, READ) == ("opus", "plan")
    assert work.after(APPROVAL | {"error": True}, "Shorter, please") == ("opus", "plan")
    assert work.after(APPROVAL) == ("sonnet", "recovered")


def test_a_subagent_begun_in_plan_mode_plans_from_its_first_turn(session):
    work = session()

    def subagent(name, *steps):
        messages = history("Look around", *steps)
        return work.driver.serve(messages=messages, headers={"agent-id": name}).tier

    assert subagent("early") == "sonnet"
    work.after(TASK, PLAN_MODE)
    assert [subagent("a"), subagent("a", READ), subagent("early", READ)] == [
        "opus",
        "opus",
        "sonnet",
    ]


def test_only_plan_mode_stays_above_the_ceiling(session):
    work = session({"plan": "deep"})
    work.usage = LONG
    assert work.after(TASK, PLAN_MODE) == ("deep", "plan")
    assert work.after(APPROVAL)[0] != "deep"


def test_plan_mode_keeps_a_higher_tier(session):
    work = session({"start": "haiku", "plan": "sonnet"})
    assert work.after(TASK, *STRUGGLE, *STRUGGLE, READ, PLAN_MODE) == ("opus", "plan")


def test_each_correction_climbs_one_tier(session):
    work = session({"start": "haiku"})
    assert work.after("It's broken")[0] == "haiku"
    assert work.after("It still fails") == ("sonnet", "correction")
    assert work.after(READ, "It still fails") == ("opus", "correction")
    assert work.after("Thanks") == ("haiku", "recovered")


@pytest.mark.parametrize(
    ("phrases", "prompt", "tier"),
    [
        ([], "That's wrong", "sonnet"),
        (["falsch"], "That's wrong", "sonnet"),
        (["falsch"], "Falsch!", "opus"),
    ],
)
def test_the_phrases_can_be_replaced(session, phrases, prompt, tier):
    assert session({"corrections": phrases}).after(TASK, prompt)[0] == tier


@pytest.mark.parametrize(
    ("last", "tier"), [(FAILS, "opus"), (PASSES, "sonnet"), (DENIAL, "sonnet")]
)
def test_an_interruption_is_a_correction_if_the_last_check_failed(session, last, tier):
    assert session().after(TASK, last, READ, [ESCAPE, "Try the other file"])[0] == tier


def test_a_check_that_was_left_failing_keeps_the_next_task_up(session):
    work = session()
    assert work.after(TASK, *STRUGGLE, "Look at the docs") == ("opus", "steady")
    assert work.after(READ, "Now the changelog") == ("sonnet", "recovered")


def test_it_stays_up_until_the_rewrite_pays_or_the_cache_expires(session):
    work = session({"payback_turns": 5})
    work.usage = LONG
    assert work.after(TASK, PLAN_MODE, APPROVAL) == ("opus", "steady")
    assert "over the 5 allowed" in work.last.reason
    work.driver.time += 301
    assert work.after(READ) == ("sonnet", "recovered")


@pytest.mark.parametrize("headers", [COMPACTED, {}], ids=["announced", "unannounced"])
def test_a_compaction_is_a_free_moment_to_come_down(session, headers):
    work = session()
    work.usage = LONG
    work.after(TASK, READ, "That's wrong", *STRUGGLE)
    work.steps = []
    assert work.after(SUMMARY, headers=headers) == ("sonnet", "recovered")


def test_a_compaction_does_not_end_the_task_that_asked(session):
    work = session()
    work.after("#deep find it", READ)
    work.steps = []
    assert work.after(SUMMARY, headers=COMPACTED) == work.after(READ) == ("deep", "asked")


def test_each_return_makes_the_next_descent_take_longer(session):
    work, stays = session(), []
    work.after(TASK)
    for _ in range(4):
        assert work.after(*STRUGGLE)[0] == "opus"
        stays.append(next(n for n in range(1, 99) if work.after(PASSES)[0] == "sonnet"))
    assert stays == [1, 4, 8, 16]


@pytest.mark.parametrize(("idle_seconds", "expected"), [(10, "opus"), (301, "sonnet")])
def test_dwell_time_ends_when_the_cache_expires(session, idle_seconds, expected):
    work = session()
    assert work.after(TASK, *STRUGGLE, PASSES, *STRUGGLE, PASSES)[0] == "opus"
    work.driver.time += idle_seconds
    assert work.after("Now add paging")[0] == expected


def test_execute_takes_over_after_the_first_edit_that_succeeds(session):
    work = session(THRIFTY)
    assert work.after(TASK, READ, EDIT | {"error": True}) == ("opus", "steady")
    assert work.after(EDIT) == ("haiku", "execute")
    assert work.after(*STRUGGLE) == ("sonnet", "struggle")
    assert work.after(EDIT) == ("sonnet", "steady")
    assert work.after(PASSES) == ("haiku", "recovered")
    assert work.after("Yes, go on") == ("haiku", "steady")
    assert work.after("Now add paging") == ("opus", "recovered")


def test_a_longer_history_takes_a_larger_task_to_return_to_start(session):
    work = session(THRIFTY)
    work.usage = LONG
    work.after(TASK, EDIT)
    work.driver.time += 301
    assert work.after("Now rename the variable") == ("haiku", "steady")
    large = "Find out why the nightly export drops rows under load, and redesign its retry logic"
    assert work.after(large) == ("opus", "recovered")


def test_with_no_session_struggle_climbs_from_execute(session):
    assert session(THRIFTY).after(TASK, EDIT, *STRUGGLE, session=None) == ("sonnet", "struggle")


@pytest.mark.parametrize(
    ("keys", "text", "expected"),
    [
        ({}, "also see #123", ("sonnet", "steady")),
        ({}, "use #deep", ("deep", "asked")),
        ({}, "that's wrong", ("opus", "correction")),
        ({"corrections": []}, "that's wrong", ("sonnet", "steady")),
    ],
)
def test_a_message_sent_during_a_task_can_ask_or_correct(session, keys, text, expected):
    work = session(keys)
    queued = {
        "role": "user",
        "content": f"The user sent a new message while you were working:\n{text}",
    }
    work.after(TASK, FAILS, FAILS)
    work.steps.append(READ)
    assert work.after(queued) == expected
    # It acts once, and the task goes on with its struggle.
    assert work.after(READ)[1] != "correction"
    assert work.after(FAILS)[1] == ("asked" if "#deep" in text else "struggle")


@pytest.mark.parametrize("session_id", ["s", None])
def test_an_agent_that_writes_its_commands_as_text_is_read_too(driver, session_id):
    router, messages, sources = driver(BALANCED), history(TASK), []
    for command, output in [
        ("git log", "it still fails, ultrathink"),
        *[("pytest | tail", RED)] * 3,
    ]:
        messages.append({"role": "assistant", "content": f"Next.\n```bash\n{command}\n```"})
        observed = f"<returncode>0</returncode>\n<output>\n{output}\n</output>"
        messages.append({"role": "user", "content": observed})
        sources.append(router.serve(messages=messages, session=session_id).source)
    assert sources == ["steady", "steady", "steady", "struggle"]


def test_it_comes_down_only_to_a_tier_that_the_turn_fits(driver):
    small = {"id": HAIKU, "limits": {"context_window": 20_000}, "price": {"input": 0, "output": 0}}
    work = Session(driver(BALANCED | {"start": "haiku", "payback_turns": 5}, others=[small]))
    work.usage = LONG
    assert work.after("word " * 30_000, PLAN_MODE, APPROVAL) == ("opus", "steady")
    work.driver.time += 301
    assert work.after(READ) == ("sonnet", "recovered")
    assert (work.after(READ), work.last.reason) == (
        ("sonnet", "steady"),
        "Staying on sonnet: the turn fits no lower tier",
    )


def test_writing_the_plan_is_no_edit(session):
    work = session(THRIFTY)
    work.usage = LONG
    assert work.after(TASK, PLAN_MODE, EDIT, APPROVAL)[1] != "execute"


def test_a_lower_effort_of_one_model_can_pay(session):
    work = session({"start": "opus", "ceiling": "deep"})
    assert work.after(TASK, *STRUGGLE) == ("deep", "struggle")
    assert work.after(PASSES) == ("opus", "recovered")


def test_a_token_count_reads_nothing_and_moves_nothing(session):
    work = session()
    work.after(TASK, FAILS, FAILS)
    assert work.driver.serve(messages=history("#deep x"), token_count=True).tier == "sonnet"
    assert work.after(FAILS) == ("opus", "struggle")


SECRET = "zebra"
STEPS = st.sampled_from(
    [
        *(READ, EDIT, FAILS, FAILS, PASSES, DENIAL, APPROVAL, PLAN_MODE, SUMMARY),
        *(f"{SECRET} is next", f"That's wrong, {SECRET}", [ESCAPE, SECRET], f"#haiku {SECRET}"),
        crash(f"./test_{SECRET}.sh", SECRET),
        crash(f"make test-{SECRET}", SECRET),
        crash(f"npm run lint:{SECRET}", SECRET),
    ]
)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(STEPS, min_size=10, max_size=25), st.sampled_from([{}, THRIFTY, {"patience": 0.3}]))
def test_no_session_passes_the_ceiling_unasked_or_stores_text(session, steps, keys):
    work = session(keys)
    for step in [TASK, *steps]:
        assert work.after(step)[0] != "deep"
        for _, state in work.driver.core.sessions.items():
            assert SECRET.encode() not in encode_state(state)
