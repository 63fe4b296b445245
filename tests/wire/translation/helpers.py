"""Short ways to drive the translators, and to check their output with the official SDK."""

import json
from dataclasses import replace

import pytest
from openai import omit
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.lib.streaming.responses import ResponseStreamState
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from shunt.config.dialects import dialect_of
from shunt.wire import jsonio, sse
from shunt.wire.api import Destination
from shunt.wire.apis import TRANSLATORS
from shunt.wire.chat.inbound import ChatInbound
from shunt.wire.message import Accumulator
from shunt.wire.request import Request
from shunt.wire.responses.inbound import ResponsesInbound

INBOUNDS = {"chat": ChatInbound, "responses": ResponsesInbound}
HISTORY_FIELD = {"chat": "messages", "responses": "input"}
PNG = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
PNG_URL = "data:image/png;base64,AAAA"

GO = {"role": "user", "content": "go"}

both = pytest.mark.parametrize("kind", ["chat", "responses"])

_RESPONSE_EVENT = TypeAdapter(ResponseStreamEvent)


def dump(value):
    return json.dumps(value).encode()


def destination(model="small", provider=None, kind="chat", accepts=None, **facts):
    dialect = replace(dialect_of(provider, kind, model), **accepts or {})
    return Destination(model, dialect, **{"account_id": "a"} | facts)


def text(words):
    return {"type": "text", "text": words}


def user(*blocks):
    return {"role": "user", "content": [text(b) if isinstance(b, str) else b for b in blocks]}


def assistant(*blocks):
    return user(*blocks) | {"role": "assistant"}


def call(call_id, name="Read", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def result(call_id, content="ok", **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


def tool(name, **fields):
    return {"name": name, "input_schema": {"type": "object", "properties": {}}, **fields}


def write(kind, target=None, **fields):
    body = {"model": "auto", "max_tokens": 100, "messages": [user("hi")]} | fields
    return TRANSLATORS[kind](
        Request(jsonio.split_object(dump(body))), target or destination(kind=kind)
    )


def sent(kind, target=None, **fields):
    return json.loads(body_of(write(kind, target, **fields)))


def inbound(kind, history="hi", **fields):
    history = [{"role": "user", "content": history}] if isinstance(history, str) else history
    body = {"model": "auto", HISTORY_FIELD[kind]: history} | fields
    return INBOUNDS[kind](Request(jsonio.split_object(dump(body))))


def as_messages(client):
    return json.loads(client.request.encode())


def unmarked(value):
    """`value` without its cache markers."""
    if isinstance(value, dict):
        return {key: unmarked(inner) for key, inner in value.items() if key != "cache_control"}
    return list(map(unmarked, value)) if isinstance(value, list) else value


def payloads(*chunks):
    splitter = sse.Splitter()
    frames = [frame for chunk in chunks for frame in splitter.feed(chunk)] + splitter.end()
    return [data for frame in frames if (data := sse.payload(frame)) is not None]


def read(reader, stream):
    encoded = (data if isinstance(data, bytes) else dump(data) for data in stream)
    return [event for data in encoded for event in reader.feed(data)] + reader.end()


def chunk(finish=None, **delta):
    return {"id": "c1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def accumulate(events):
    """The message of `events`, which must keep to one open block at a time."""
    message, current, count = Accumulator(), None, 0
    for event in events:
        if event["type"] == "content_block_start":
            assert (current, event["index"]) == (None, count)
            current, count = count, count + 1
        elif event["type"].startswith("content_block"):
            assert event["index"] == current
            current = None if event["type"] == "content_block_stop" else current
        # Claude itself leaves a block open when it runs out of tokens.
        elif event["type"] == "message_delta" and event["delta"]["stop_reason"] != "max_tokens":
            assert current is None
        message.feed(event)
    return message.message()


def written(client, events):
    writer = client.writer()
    return payloads(*map(writer.feed, events))


def sdk_completion(stream):
    """What the SDK makes of a Chat stream, each chunk validated against its types."""
    assert stream[-1] == b"[DONE]"
    state = ChatCompletionStreamState()
    for data in stream[:-1]:
        state.handle_chunk(ChatCompletionChunk.model_validate_json(data))
    return state.current_completion_snapshot


def sdk_response(stream):
    """The same for a Responses stream, whose deltas must also add up to its last event."""
    state = ResponseStreamState(input_tools=omit, text_format=omit)
    events = [_RESPONSE_EVENT.validate_json(data) for data in stream]
    for event in events:
        state.handle_event(event)
    response = events[-1].response
    deltas = (event.delta for event in events if event.type == "response.output_text.delta")
    assert "".join(deltas) == response.output_text
    assert [e.item for e in events if e.type == "response.output_item.done"] == response.output
    assert [event.sequence_number for event in events] == list(range(len(events)))
    return response


def body_of(outbound):
    return b"".join(outbound.body)
