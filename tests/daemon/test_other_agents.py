"""Requests shaped like those of opencode, pi and aider."""

import json

import pytest

from shunt.wire.ids import hashed
from tests.support.cli import shunt
from tests.support.turns import HAIKU, OPUS, SONNET, STAGE, TOOLS, entry, keyed

PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
OPENCODE = {"user-agent": "opencode/1.19.5", "x-session-id": "ses_1", "x-session-affinity": "ses_1"}
FAILING = "FAILED tests/test_a.py::test_a - assert 1 == 2\n1 failed in 0.02s\n"
PI_SYSTEM = "You are pi.\nCurrent date: 2026-01-02\nCurrent working directory: /a/shop"
LADDER = f"""
[[models]]
id = "claude-auto"
[models.router]
type = "ladder"
tiers = [{{ name = "low", target = "{SONNET}" }}, {{ name = "high", target = "{OPUS}" }}]
"""
MARKER = {"cache_control": {"type": "ephemeral"}}


@pytest.fixture
def start(serve, anthropic):
    """With a key of the daemon's own, so that clients of every API are served."""
    models = "".join(entry(model, own=model) for model in (OPUS, SONNET, HAIKU))
    return lambda router=LADDER, **options: serve(
        router + keyed("own", anthropic) + models, **options
    )


def body(api, *outputs, prompt="Fix the test", system=PI_SYSTEM, command="pytest", **fields):
    """One call of `bash` for each output, none of which has an error flag."""
    history, arguments = [{"role": "user", "content": prompt}], json.dumps({"command": command})
    for number, output in enumerate(outputs):
        id = f"call_{number}"
        use = {"type": "tool_use", "id": id, "name": "bash", "input": {"command": command}}
        call = {"id": id, "type": "function", "function": {"name": "bash", "arguments": arguments}}
        history += {
            "messages": [
                {"role": "assistant", "content": [use]},
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": id, "content": output}],
                },
            ],
            "chat": [
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": id, "content": output},
            ],
            "responses": [
                {"type": "function_call", "call_id": id, "name": "bash", "arguments": arguments},
                {"type": "function_call_output", "call_id": id, "output": output},
            ],
        }[api]
    function = {"name": "bash", "parameters": {"type": "object"}}
    instructed = [{"role": "system", "content": system}, *history]
    shapes = {
        "messages": {"system": system, "messages": history, "tools": TOOLS, "max_tokens": 2000},
        "chat": {"messages": instructed, "tools": [{"type": "function", "function": function}]},
        "responses": {"input": instructed, "tools": [{"type": "function", **function}]},
    }
    return {"model": "claude-auto", **shapes[api], **fields}


def sessions(daemon, count):
    return [row["session"] for row in daemon.rows(count)]


def test_a_session_is_named_by_a_header_or_the_cache_key_on_every_api(start):
    daemon = start(STAGE)
    for api, path in PATHS.items():
        daemon.post(body(api, prompt_cache_key="key"), path, {"x-session-id": "id"})
        daemon.post(body(api), path, {"x-session-affinity": "affinity"})
        daemon.post(body(api, prompt_cache_key="key"), path)
        daemon.post(body(api), path)
    assert sessions(daemon, 12) == [*map(hashed, ("id", "affinity", "key")), None] * 3


@pytest.mark.parametrize("api", PATHS)
def test_both_keep_one_session_and_climb_and_their_capture_agrees(start, tmp_path, api):
    daemon, served = start(capture=tmp_path), []
    for headers, output in ((OPENCODE, FAILING), ({}, "boom\n\nCommand exited with code 1")):
        turns = (body(api, *[output] * count) for count in range(5))
        served.append([daemon.post(each, PATHS[api], headers).route for each in turns])
    assert served == [[(SONNET, "steady")] * 3 + [(OPUS, "struggle"), (OPUS, "steady")]] * 2
    named = sessions(daemon, 10)
    assert named == [hashed("ses_1")] * 5 + [named[5]] * 5
    daemon.stop()
    replayed = shunt("replay", tmp_path, "--json").json["sessions"]
    assert [[(t["target"], t["source"]) for t in each["turns"]] for each in replayed] == served
    assert (replayed[1]["session"], replayed[1]["project"]) == (named[5], "shop")
    assert "ses_1" not in next(tmp_path.iterdir()).read_text()


def test_an_inferred_session_follows_the_caller_and_the_opening(start):
    daemon = start()
    marked = [{"type": "text", "text": "Fix the test", **MARKER}]
    later_day = [{"type": "text", "text": PI_SYSTEM.replace("01-02", "01-03"), **MARKER}]
    daemon.post(body("messages"))
    daemon.post(body("messages", prompt=marked))
    daemon.post(body("messages", "ok", system=later_day))
    daemon.post(body("messages"), headers={"x-api-key": "another-key"})
    daemon.post(body("messages", prompt="Fix the test \ud83d"))
    daemon.post(body("messages", system=PI_SYSTEM + "2"))
    named = sessions(daemon, 6)
    assert (len(set(named[:3])), len(set(named)), None in named) == (1, 4, False)
    assert shunt("force", "high", "--session", named[0]).code == 0
    assert daemon.post(body("messages", "ok", "ok")).route == (OPUS, "forced")
    assert daemon.post(body("messages", prompt="Another task")).route == (SONNET, "steady")


def test_aiders_examples_files_and_reminder_do_not_name_its_session(start):
    daemon, reminder = start(), "Rules for edits:\n\n" + "Keep to the format. " * 10

    def ask(*texts):
        examples = ("An example", "Its edit", "I switched to a new code base. Go on.", "Ok.")
        texts = (*examples, *texts[:-1], f"{texts[-1]}\n\n{reminder}")
        messages = [
            {"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)
        ]
        daemon.post(body("messages", system=f"Edit code.\n{reminder}", messages=messages, tools=[]))

    files = "I have *added these files to the chat*: "
    ask(files + "old", "Ok.", "Fix the typo.")
    ask("Fix the typo.", "Done.", files + "new", "Ok.", "Add a test.")
    ask(files + "old", "Ok.", "Rename it.")
    first, second, other = sessions(daemon, 3)
    assert first == second != other


@pytest.mark.parametrize("kinds", ["", "[auxiliary]\nkinds = []\n"])
def test_a_title_request_and_a_subagent_leave_the_session_as_it_was(start, kinds):
    daemon = start(LADDER + kinds)
    title = body(
        "messages", prompt="Generate a title", system="You are a title generator.", tools=[]
    )
    child = OPENCODE | {"x-session-id": "ses_2", "x-parent-session-id": "ses_1"}
    daemon.post(body("messages", FAILING, FAILING), headers=OPENCODE)
    assert daemon.post(title, headers=OPENCODE).route[1] == (
        "side_request" if kinds else "aux_title_gen"
    )
    assert daemon.post(body("messages", prompt="Look"), headers=child).route == (SONNET, "steady")
    assert daemon.post(body("messages", *[FAILING] * 3), headers=OPENCODE).route[1] == "struggle"
    rows = daemon.rows(4)
    assert {(row["session"], row["task"]) for row in rows} == {(hashed("ses_1"), 1)}
    assert rows[2]["kind"] == "subagent"


def test_the_stage_router_sees_their_failures_and_not_their_interruptions(start):
    daemon = start(STAGE)
    stopped = "\n\n<shell_metadata>\nUser aborted the command\n</shell_metadata>"
    cases = [
        ("messages", OPENCODE, FAILING, OPUS),
        ("messages", OPENCODE, "1 passed in 0.02s\n", SONNET),
        ("messages", OPENCODE, FAILING + stopped, SONNET),
        ("chat", {}, "(no output)\n\nCommand exited with code 2", OPUS),
        ("responses", {}, "Command timed out after 5 seconds", OPUS),
        ("chat", {}, "ENOENT: no such file or directory", OPUS),
        ("chat", {}, FAILING + "\nCommand aborted", SONNET),
        ("chat", {}, "Command exited with code 2\nis what the log says", SONNET),
    ]
    for number, (api, headers, output, target) in enumerate(cases):
        headers = headers | {"x-session-id": str(number)}
        assert daemon.post(body(api, output, output), PATHS[api], headers).route[0] == target, (
            output
        )
