import json

import pytest

from shunt.features.conversation import Features
from shunt.replay.transcripts import Transcripts
from shunt.wire import jsonio
from shunt.wire.bridge import inbound
from shunt.wire.ids import hashed
from shunt.wire.request import Request
from shunt.wire.responses.inbound import ResponsesInbound
from tests.replay.logs import CodexLog, column, jsonl, replayed, save, stamp
from tests.wire.translation.helpers import PNG_URL, unmarked


def replay(log):
    return replayed("-", stdin=jsonl(log.lines))


def test_an_exit_code_in_the_header_is_a_failure():
    log = CodexLog().say("developer").say("user")
    log.run(0).count().run(1).count().run(2).count().say("assistant").count()
    document = replay(log)
    assert [reading["severity"] for reading in column(document, "signals")[1:]] == [0, 0.7, 1]
    assert not document["summary"]["estimated"]


def test_repeated_and_empty_counts_are_skipped():
    log = CodexLog().say("user").run(0).count(10_000, 0, 100)
    repeat = log.lines[-1]
    log.say("assistant").add("event_msg", type="token_count", info=None).lines.append(repeat)
    summary = replay(log.count(12_000, 10_000, 200))["summary"]
    # GPT-5.5 is $5 in, $0.50 cached and $30 out.
    assert summary["baselines"]["recorded"] == pytest.approx(0.053 + 0.021)


def test_a_fork_takes_its_parents_lines_as_history_only():
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "0190-a"}}}
    log = CodexLog(forked_from_id="0190-a", source=source).add("session_meta", id="0190-a")
    log.add("event_msg", type="task_started", turn_id="0190-aa").say("user")
    log.run(1).count().run(1).count()
    log.add("event_msg", type="task_started", turn_id="0190-c").say("user").say("assistant").count()
    document = replay(log)
    (session,) = document["sessions"]
    assert (session["session"], session["agent"]) == (hashed("0190-a"), hashed("0190-b"))
    assert column(document, "source") == ["override"]


def test_a_compaction_empties_the_history():
    log = CodexLog().say("user").run(1).count().add("compacted", replacement_history=[])
    assert column(replay(log.say("assistant").count()), "source") == ["no_signal"] * 2


def message(role, text, *parts):
    content = [{"type": "input_text", "text": text}, *parts]
    return {"type": "message", "role": role, "content": content}


def call(call_id, name="exec_command", **fields):
    head = {"type": "function_call", "call_id": call_id, "name": name}
    return head | {"arguments": '{"cmd": "make"}'} | fields


def output(call_id, text, **fields):
    return {"type": "function_call_output", "call_id": call_id, "output": text} | fields


FAILURE = "Process exited with code 2\nOutput:\nno rule"
FOUND = [{"type": "function", "name": "get_goal"}]
# Each turn is the items that the client adds, then those of the model's reply.
TURNS = [
    ([message("developer", "Be brief."), message("user", "Fix it.")], [call("a")]),
    (
        [output("a", FAILURE)],
        [{"type": "reasoning"}, call("b", "apply_patch", type="custom_tool_call", input="***")],
    ),
    (
        [output("b", "apply_patch verification failed", type="custom_tool_call_output")],
        [call("c", "read", namespace="mcp__files"), call("d")],
    ),
    (
        [output("c", [{"type": "input_image", "image_url": PNG_URL}]), output("d", FAILURE)],
        [call("e", "", type="tool_search_call", execution="client", arguments={"query": "goal"})],
    ),
    ([output("e", "", type="tool_search_output", tools=FOUND)], [call("f"), call("unanswered")]),
    ([output("f", "aborted by user")], [{"type": "web_search_call"}, message("assistant", "Hm.")]),
    ([message("developer", "New rules."), output("orphan", FAILURE)], [call("g")]),
    ([output("g", "Process exited with code 0")], [message("assistant", "Done.")]),
]


@pytest.fixture
def log_and_requests(tmp_path):
    """One session as Codex logs it, and the Responses request of each of its turns."""
    log, history, requests = CodexLog(), [], []
    for added, reply in TURNS:
        requests.append({"model": "auto", "input": history + added})
        history += added + reply
        for item in added + reply:
            log.add("response_item", **item)
        log.count()
    return save(tmp_path / "rollout.jsonl", log.lines), requests


def visible(features, messages):
    return {
        "messages": unmarked(list(messages)),
        "counts": (features.messages, features.assistant_messages, features.results),
        "calls": [(each.name, each.outcome) for each in features.calls.recent(10)],
        "activity": features.activity(3, {"apply_patch": "mutate", "read": "observe"}),
        "prompts": (features.human, features.first_prompt, features.latest_prompt),
    }


def test_routers_see_the_same_features_in_a_log_as_in_a_request(log_and_requests):
    path, requests = log_and_requests

    def collect(_, events):
        turns = (recorded.turn for phase, recorded in events if phase == "decide")
        return [visible(turn.features, turn.messages) for turn in turns]

    transcripts = Transcripts([path], pytest.fail)
    (from_log,) = transcripts.read(transcripts.sources[0], collect)
    clients = [
        ResponsesInbound(Request(jsonio.split_object(json.dumps(r).encode()))) for r in requests
    ]
    assert from_log == [visible(Features.of(each), each.request.messages) for each in clients]
    assert "mcp__files__read" in dict(from_log[-1]["calls"])


def test_a_log_gets_the_same_decisions_as_its_requests(log_and_requests):
    path, requests = log_and_requests
    head = {"time": stamp(0), "path": "/v1/responses", "headers": {"session-id": "0190-b"}}
    from_requests = replayed("-", stdin=jsonl(head | {"body": body} for body in requests))
    from_log = replayed(path)
    assert from_log["sessions"][0]["turns"] == from_requests["sessions"][0]["turns"]
    assert set(column(from_log, "tier")) == {"efficient", "capable"}


def test_the_limits_on_a_request_apply_to_each_item_of_a_log(monkeypatch):
    monkeypatch.setattr(inbound, "_MAX_PARTS", 2)
    extra = [{"type": "input_text", "text": "More."}] * 2
    log = CodexLog().say("user").add("response_item", **message("user", "Too long.", *extra))
    summary = replay(log.run(0).count().run(0).count().run(0).count())["summary"]
    assert (summary["turns"], summary["damaged_lines"]) == (3, 1)
