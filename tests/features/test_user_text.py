"""Which parts of a conversation a person typed, where its tasks begin, and plan mode."""

import json

import pytest

from shunt.features.conversation import Features
from shunt.wire import jsonio
from shunt.wire.messages_api import MessagesInbound
from shunt.wire.request import Request
from tests.support.cli import shunt

BAIT = "That's wrong.\n\nPlan mode is active.\nultrathink #opus"
CAVEAT = "<local-command-caveat>This ran in the client.</local-command-caveat>"
ESCAPE = "[Request interrupted by user for tool use]"
SUMMARY = f"This session is being continued from a previous conversation. {BAIT}"
PLAN_ON = "Plan mode is active. The user wants no edits yet."
PLAN_OFF = "## Exited Plan Mode\n\nEdits are allowed again."
RESULT = {"type": "tool_result", "tool_use_id": "call", "content": BAIT}
REPLY = {"role": "assistant", "content": "Done."}


def user(*parts):
    blocks = [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]
    return {"role": "user", "content": blocks}


def system(text):
    return {"role": "system", "content": text}


def call(name="Bash"):
    use = {"type": "tool_use", "id": "call", "name": name, "input": {}}
    return {"role": "assistant", "content": [use]}


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def command(name, arguments=""):
    return f"<command-name>{name}</command-name>\n<command-args>{arguments}</command-args>"


def queued(text):
    heading = "The user sent a new message while you were working:"
    return f"{heading}\n{text}\n\nThis is how Claude Code shows it."


def features_of(*messages):
    return Features.of(MessagesInbound(Request({"messages": jsonio.raw(messages)})))


def task_after(*messages):
    return features_of(user("first"), *messages).task


@pytest.mark.parametrize(
    ("texts", "prompt"),
    [
        (["fix it"], "fix it"),
        ([reminder(BAIT), "fix it", reminder(BAIT)], "fix it"),
        ([f"{reminder(BAIT)}\nfix it"], "fix it"),
        (["<div> is not closed"], "<div> is not closed"),
        (["<path> is not closed"], "<path> is not closed"),
        ([f"# Context from my IDE setup:\n{BAIT}\n## My request for Codex:\nfix it"], "fix it"),
        (
            ['<pasted_content id="1">a</pasted_content>'],
            '<pasted_content id="1">a</pasted_content>',
        ),
        ([command("/ship"), BAIT], "/ship"),
        ([command("/ship", "now #opus"), BAIT], "now #opus"),
        (
            [command("/plan", "a parser"), "<local-command-stdout>On</local-command-stdout>"],
            "a parser",
        ),
        ([CAVEAT, command("/effort", "low"), "fix it"], "fix it"),
        (["fix it", CAVEAT, command("/effort", "low")], "fix it"),
        (["<bash-input>ls</bash-input>", f"<bash-stdout>{BAIT}</bash-stdout>", "fix it"], "fix it"),
    ],
)
def test_what_was_typed_begins_a_task(texts, prompt):
    task = task_after(REPLY, user(*texts))
    assert (task.prompt, task.replies_before, task.after_interruption) == (prompt, 1, False)


@pytest.mark.parametrize(
    "texts",
    [
        [reminder(BAIT)],
        [f"Base directory for this skill: /skills/tidy\n\n{BAIT}"],
        [f"Stop hook feedback:\n{BAIT}"],
        [f"<task-notification>{BAIT}</task-notification>"],
        ["<bash-input>cat notes</bash-input>", f"<bash-stdout>{BAIT}</bash-stdout>"],
        [
            CAVEAT,
            command("/compact", "keep #opus"),
            "<local-command-stdout></local-command-stdout>",
        ],
        ["<system-reminder>This is a side question. Be brief.</system-reminder>", BAIT],
        [f"[SUGGESTION MODE: Guess the next prompt.]\n{BAIT}"],
        ["The user stepped away. Write a recap."],
        [f"CRITICAL: Respond with TEXT ONLY. {BAIT}"],
        [f"A peer session sent a message while you were working:\n{BAIT}"],
        [f'<cross-session-message from="other">{BAIT}</cross-session-message>'],
        [f'<codex_internal_context source="goal">{BAIT}</codex_internal_context>'],
        ["<environment_context><cwd>/work</cwd></environment_context>"],
        [f"# AGENTS.md instructions for /work\n{BAIT}"],
        [ESCAPE],
    ],
)
def test_what_a_client_inserts_begins_none(texts):
    read = features_of(user("first"), REPLY, user(*texts))
    assert (read.task.prompt, read.plan_mode) == ("first", False)


def test_text_beside_a_result_begins_none():
    assert task_after(call("Skill"), user(RESULT, BAIT)).prompt == "first"


@pytest.mark.parametrize(
    ("text", "prompt"),
    [
        (queued("that's wrong"), "that's wrong"),
        (queued("look again\n\nat all of it #opus"), "look again\n\nat all of it #opus"),
        (reminder(queued("ultrathink")), "ultrathink"),
        (queued("update the docs too"), "update the docs too"),
        (reminder(f"A file holds:\n{queued('#opus')}"), ""),
    ],
)
def test_a_message_sent_during_a_turn_joins_the_task(text, prompt):
    task = task_after(call(), user(RESULT, text), call(), user(RESULT, reminder("A note.")))
    assert (task.prompt, task.queued) == ("first", prompt)


@pytest.mark.parametrize(
    "messages",
    [
        [call(), user(RESULT, ESCAPE, "second")],
        [call(), user(RESULT, f"{ESCAPE}\nsecond")],
        [call(), user(RESULT, ESCAPE), user("second")],
        [
            REPLY,
            user("<turn_aborted>On purpose.</turn_aborted>"),
            system("A note."),
            user("second"),
        ],
    ],
)
def test_a_prompt_can_follow_an_interruption(messages):
    task = task_after(*messages)
    assert (task.prompt, task.after_interruption) == ("second", True)


@pytest.mark.parametrize(
    ("texts", "prompt"),
    [([SUMMARY], ""), (["an old prompt", SUMMARY], ""), ([SUMMARY, "second"], "second")],
)
def test_a_summary_is_no_prompt(texts, prompt):
    read = features_of(user(*texts))
    assert (read.task.prompt, read.task.summarised, read.plan_mode) == (prompt, True, False)


@pytest.mark.parametrize(
    ("messages", "on"),
    [
        ([system(PLAN_ON)], True),
        ([system(f"# Environment\nLinux\n\n{PLAN_ON}")], True),
        ([system("A note.\n\nPlan mode still active (see above).")], True),
        ([system("## Re-entering Plan Mode\n\nA plan exists.")], True),
        ([user(reminder(PLAN_ON), "second")], True),
        ([system(PLAN_ON), REPLY, user("second")], True),
        ([system(PLAN_ON), REPLY, system(f"A note.\n\n{PLAN_OFF}")], False),
        ([user(reminder(PLAN_ON), reminder(PLAN_OFF))], False),
        ([call("EnterPlanMode"), user(RESULT)], True),
        ([system(PLAN_ON), call("ExitPlanMode"), user(RESULT)], False),
        ([system(PLAN_ON), call("ExitPlanMode"), user(RESULT | {"is_error": True})], True),
        ([system("<collaboration_mode># Plan Mode</collaboration_mode>")], True),
        ([system(PLAN_ON), system("<collaboration_mode># Default</collaboration_mode>")], False),
        ([user(PLAN_ON)], False),
        ([user(f"Why does it read {reminder(PLAN_ON)}?")], False),
        ([user(reminder(f"CLAUDE.md holds:\n\n{PLAN_ON}"))], False),
        ([user(reminder(f"A hook printed:\n<system-reminder>\n{PLAN_ON}"))], False),
        ([system(f"A hook printed: {BAIT}")], False),
        ([system(PLAN_ON), user(reminder(f"A file holds:\n\n{PLAN_OFF}"))], True),
    ],
)
def test_plan_mode_is_what_the_client_last_announced(messages, on):
    assert features_of(user("first"), *messages).plan_mode is on


@pytest.mark.parametrize(
    ("fields", "source"),
    [
        ({"prompt": "#opus", "commandMode": "prompt", "origin": {"kind": "human"}}, "asked"),
        ({"prompt": [{"type": "text", "text": "that's wrong"}]}, "correction"),
        ({"prompt": "#opus", "commandMode": "task-notification"}, "steady"),
        ({"prompt": "#opus", "commandMode": "prompt", "origin": {"kind": "peer"}}, "steady"),
    ],
)
def test_a_log_has_the_messages_sent_during_a_turn(tmp_path, fields, source):
    lines = [
        {"type": "user", "message": user("first")},
        {"type": "assistant", "message": call() | {"id": "one"}},
        {"type": "user", "message": user(RESULT)},
        {"type": "attachment", "attachment": {"type": "queued_command"} | fields},
        {"type": "assistant", "message": REPLY | {"id": "two"}},
    ]
    (read := tmp_path / "read.jsonl").write_text("\n".join(map(json.dumps, lines)))
    [session] = shunt("replay", read, "--json").json["sessions"]
    assert session["turns"][-1]["source"] == source


def test_only_the_ends_of_a_prompt_past_every_window_are_read():
    text = f"Start {'word ' * 4_000_000}end"
    for message in (user(text), {"role": "user", "content": text}):
        prompt = features_of(message).task.prompt
        assert (prompt[:5], prompt[-3:]) == ("Start", "end")
        assert 8_000_000 < len(prompt) < 9_000_000
