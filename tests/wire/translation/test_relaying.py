import json

import pytest

from shunt.wire import jsonio
from shunt.wire.bridge.content import NO_VISION
from shunt.wire.message import events_of
from shunt.wire.request import Request
from tests.wire.translation.helpers import (
    GO,
    HISTORY_FIELD,
    INBOUNDS,
    PNG_URL,
    accumulate,
    assistant,
    body_of,
    both,
    call,
    chunk,
    destination,
    dump,
    inbound,
    read,
    sdk_response,
    user,
    written,
)

CALL = {"type": "function_call", "call_id": "a", "name": "Read", "arguments": "{}"}
BY_CLAUDE = {"content": [{"type": "thinking", "thinking": "hm", "signature": "EqQB"}, call("a")]}


def relayed(kind, history, target=None, appended=(), **fields):
    return json.loads(
        body_of(inbound(kind, history, **fields).relay(target or destination(), appended))
    )


@both
def test_only_the_model_changes(kind):
    rest = b'"new":[1.50, "\\u00e9\\ud83d"],"%s":[ {"role": "user"}, 7 ]}'
    rest %= HISTORY_FIELD[kind].encode()
    client = INBOUNDS[kind](Request(jsonio.split_object(b'{"model":"auto",' + rest)))
    assert body_of(client.relay(destination())) == b'{"model":"small",' + rest


def test_the_config_overrides_the_request():
    target = destination(
        model="gpt-5", effort="low", service_tier="flex", accepts={"max_output_tokens": 50}
    )
    body = relayed("responses", "go", target, reasoning={"summary": "auto"}, max_output_tokens=99)
    assert body["reasoning"] == {"summary": "auto", "effort": "low"}
    assert (body["service_tier"], body["max_output_tokens"]) == ("flex", 50)
    body = relayed("chat", "go", target, max_tokens=99)
    assert (body["reasoning_effort"], body["max_completion_tokens"]) == ("low", 50)
    assert "max_tokens" not in body


@both
def test_appended_messages_go_last(kind):
    history = relayed(kind, "go", appended=[assistant("draft"), user("redo")])[HISTORY_FIELD[kind]]
    assert [message["role"] for message in history] == ["user", "assistant", "user"]
    assert history[1]["content"] == "draft"


def test_images_are_replaced_for_a_model_without_vision():
    history = [{"role": "user", "content": [{"type": "input_image", "image_url": PNG_URL}]}]
    content = relayed("responses", history, destination(accepts={"images": False}))["input"][0][
        "content"
    ]
    assert content == [{"type": "input_text", "text": NO_VISION}]


@pytest.mark.parametrize("secret", [{"encrypted_content": "secret"}, {}])
def test_native_reasoning_returns_to_its_own_account_only(secret):
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []} | secret
    done = {"type": "response.output_item.done", "item": reasoning}
    tagged = json.loads(inbound("responses").restore(dump(done), destination()))["item"]
    history = [GO, tagged, CALL | {"id": "fc_1"}]
    assert relayed("responses", history)["input"] == [GO, reasoning, CALL | {"id": "fc_1"}]
    assert relayed("responses", history, destination(account_id="b"))["input"] == [GO, CALL]
    assert b"secret" not in inbound("responses", history).request.encode()


def test_claudes_reasoning_and_shunts_ids_stay_behind():
    response = sdk_response(written(inbound("responses"), events_of(BY_CLAUDE)))
    items = [item.to_dict() for item in response.output]
    assert relayed("responses", items)["input"] == [CALL | {"status": "completed"}]
    assert relayed("responses", items[1:])["input"] == [CALL | {"status": "completed"}]
    message = json.loads(inbound("chat").writer().whole(BY_CLAUDE))["choices"][0]["message"]
    assert b"reasoning" not in body_of(inbound("chat", [message]).relay(destination()))
    for_deepseek = relayed("chat", [message], destination(provider="deepseek"))
    assert for_deepseek["messages"][0]["reasoning_content"] == ""


def test_the_client_sees_the_id_it_asked_for():
    client = inbound("responses")
    created = {"type": "response.created", "response": {"model": "small"}}
    assert json.loads(client.restore(dump(created), destination()))["response"] == {"model": "auto"}
    delta = dump({"type": "response.output_text.delta", "delta": "model"})
    for each in (client, inbound("chat")):
        assert json.loads(each.restore(b'{"model": "small"}', destination())) == {"model": "auto"}
        assert each.restore(delta, destination()) is delta
        assert each.restore(b"[DONE]", destination()) == b"[DONE]"


def test_usage_is_learnt_without_the_client_seeing_it():
    client = inbound("chat", stream=True)
    outbound = client.relay(destination())
    assert json.loads(body_of(outbound))["stream_options"] == {"include_usage": True}
    words, usage = chunk("stop", content="a"), {"choices": [], "usage": {"prompt_tokens": 7}}
    assert accumulate(read(outbound.reader, [words, usage]))["usage"]["input_tokens"] == 7
    assert json.loads(client.restore(dump(words | {"usage": None}), destination())) == words
    assert client.restore(dump(usage), destination()) == b""
    asking = inbound("chat", stream=True, stream_options={"include_usage": True})
    assert asking.restore(dump(usage), destination()) == dump(usage)
