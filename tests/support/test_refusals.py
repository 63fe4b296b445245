"""The fake upstream's rules: a test that sees no refusal should have had a chance of one."""

import json

import pytest

from tests.support.fake.apis import check, whole
from tests.support.fake.exchange import Refusal, Reply, Request

OPUS, SONNET, HAIKU = "claude-opus-5-6", "claude-sonnet-4-6", "claude-haiku-4-5"
USER = {"role": "user", "content": "hello"}


def post(path, key="a", **body):
    return Request("POST", path, {"x-api-key": key}, json.dumps(body).encode())


def turn(model, **fields):
    return post("/v1/messages", **{"model": model, "max_tokens": 4096, "messages": [USER]} | fields)


def chat(*messages, **fields):
    return post("/v1/chat/completions", model="gpt-5.5", messages=[USER, *messages], **fields)


def responses(*items, **fields):
    return post("/v1/responses", model="gpt-5.5", input=[USER, *items], **fields)


def exchange(call_id):
    call = {"type": "tool_use", "id": call_id, "name": "Read", "input": {}}
    result = {"type": "tool_result", "tool_use_id": call_id}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


MARKED = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}
BOUNDED = {"format": {"type": "json_schema", "schema": {"type": "number", "minimum": 0}}}
CHAT_CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
CHAT_RESULT = {"role": "tool", "tool_call_id": "c", "content": "x"}

REFUSED = {
    "model: claude-opus-9": turn("claude-opus-9"),
    "`adaptive` is not supported": turn(HAIKU, thinking={"type": "adaptive"}),
    "`disabled` is not supported": turn(OPUS, thinking={"type": "disabled"}),
    "must be greater than `thinking": turn(
        HAIKU, thinking={"type": "enabled", "budget_tokens": 4096}
    ),
    "effort `xhigh`": turn(SONNET, output_config={"effort": "xhigh"}),
    "at most 64000": turn(HAIKU, max_tokens=128_000),
    "`temperature` is not": turn(OPUS, temperature=0),
    "prefill": turn(SONNET, messages=[USER, {"role": "assistant", "content": "{"}]),
    "'system' is not": turn(SONNET, messages=[USER, {"role": "system", "content": "x"}]),
    "requires the beta": turn(OPUS, messages=[USER, {"role": "system", "content": "x"}]),
    "requires `thinking`": turn(
        HAIKU, context_management={"edits": [{"type": "clear_thinking_20251015"}]}
    ),
    "minimum": turn(OPUS, output_config=BOUNDED),
    "Found 5": turn(OPUS, system=[MARKED] * 5),
    "non-empty": turn("local", system=[{"type": "text", "text": ""}]),
    "invalid id": turn(OPUS, messages=[USER, *exchange("functions.Bash:0")]),
    "must be unique": turn(OPUS, messages=[USER, *exchange("a"), *exchange("a")]),
    "without a `tool_result`": turn(OPUS, messages=[USER, exchange("a")[0], USER]),
    "Unknown parameter: 'top_k'": chat(top_k=1),
    "max_completion_tokens": chat(max_tokens=9),
    "No tool output": chat({"role": "assistant", "tool_calls": [CHAT_CALL]}, USER, CHAT_RESULT),
    "minimum is 16": responses(max_output_tokens=1),
    "No tool call": responses({"type": "function_call_output", "call_id": "c", "output": "x"}),
    "wrong type": responses("not an item"),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refuses(reason):
    with pytest.raises(Refusal, match=reason):
        check(REFUSED[reason])


def test_thinking_is_bound_to_its_text_and_prefix():
    (block,) = whole(turn(OPUS, system="x"), Reply(thinking="hm")).body["content"]

    def resend(model, block, system):
        messages = [USER, {"role": "assistant", "content": [block]}, USER]
        check(turn(model, system=system, messages=messages))

    resend(OPUS, block, [MARKED])
    resend(HAIKU, block, "changed")
    with pytest.raises(Refusal, match="what precedes it"):
        resend(OPUS, block, "changed")
    for altered in ({"thinking": "other"}, {"signature": "shunt.x.y"}):
        with pytest.raises(Refusal, match="Invalid `signature`"):
            resend(HAIKU, block | altered, "x")


def test_encrypted_reasoning_is_bound_to_its_key():
    first = responses(include=["reasoning.encrypted_content"])
    (item,) = whole(first, Reply(thinking="hm")).body["output"]
    check(responses(item))
    with pytest.raises(Refusal, match="could not be verified"):
        check(responses(item, key="b"))
