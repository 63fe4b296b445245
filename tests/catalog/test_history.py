import json

from shunt.catalog.history import repair
from shunt.wire import jsonio
from shunt.wire.reasoning_state import tag_signature
from shunt.wire.request import Request, text_block
from tests.support.fake import exchange, messages_rules

TEXT = text_block("Looking")


def request_of(*contents, **fields):
    messages = [
        {"role": ("user", "assistant")[i % 2], "content": c} for i, c in enumerate(contents)
    ]
    body = {"model": "claude-opus-4-8", "max_tokens": 9, "messages": messages} | fields
    return Request(jsonio.decode(json.dumps(body).encode(), jsonio.Fields))


def repaired(*contents, account_id=None):
    return [message["content"] for message in repair(request_of(*contents), account_id).messages]


def call(name):
    return {"type": "tool_use", "id": name, "name": "Bash", "input": {}}


def result(name):
    return {"type": "tool_result", "tool_use_id": name, "content": name}


def thought(signature):
    return {"type": "thinking", "thinking": "Hm", "signature": signature}


def test_another_vendors_reasoning_is_kept_from_claude():
    reply = [thought(tag_signature("other", "x")), thought(""), thought("own"), TEXT, call("a")]
    assert repaired("Go", reply, [result("a")])[1] == reply[2:]


def test_reasoning_returns_only_to_its_own_account():
    reply = [thought(tag_signature("key-a", "sealed")), thought("claudes"), TEXT]
    assert repaired("Go", reply, account_id="key-a")[1] == [thought("sealed"), TEXT]
    assert repaired("Go", reply, account_id="key-b")[1] == [TEXT]


def test_foreign_and_repeated_tool_ids_become_valid_and_stay_paired():
    names = ["functions.Bash:0", "a.b", "a:b", "fine"]
    step = [list(map(call, names)), list(map(result, reversed(names)))]
    twice = repair(request_of("Go", *step, *step), None)
    messages_rules.check(exchange.Request("POST", "/v1/messages", {}, twice.encode()))
    contents = [message["content"] for message in twice.messages]
    for calls, results in (contents[1:3], contents[3:5]):
        answered = {block["tool_use_id"]: block["content"] for block in results}
        assert [answered[block["id"]] for block in calls] == names
    assert contents[1][-1]["id"] == "fine"
    assert contents[:3] == repaired("Go", *step)


def test_neither_a_text_block_nor_a_message_is_left_empty():
    contents = repaired([text_block(" \n"), TEXT], [text_block("")], "Go on")
    assert contents[:2] == [[TEXT], [text_block("(no content)")]]


def test_a_sound_history_is_untouched():
    request = request_of("Go", [thought("own"), call("toolu_1")], [result("toolu_1")])
    assert repair(request, None) is request
