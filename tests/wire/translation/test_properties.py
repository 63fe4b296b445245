"""What must hold for any conversation, and for any JSON at all."""

import json
from contextlib import suppress
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shunt.wire import jsonio
from shunt.wire.apis import TRANSLATORS
from shunt.wire.errors import ApiError
from shunt.wire.message import events_of
from shunt.wire.reasoning_state import pack_state
from tests.support import upstream as fake
from tests.support.fake.apis import check, whole
from tests.support.fuzz import examples, places
from tests.wire.translation.helpers import (
    HISTORY_FIELD,
    PNG,
    accumulate,
    as_messages,
    assistant,
    body_of,
    both,
    call,
    destination,
    dump,
    inbound,
    payloads,
    read,
    result,
    sent,
    text,
    tool,
    unmarked,
    user,
    write,
    written,
)

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses"}
TOOLS = [tool("Late", defer_loading=True), tool("Later", defer_loading=True), tool("a.b")]

words = st.text("ab é\n", max_size=4)
names = st.sampled_from(["a.b", "Late", "Later"])
state = {"field": "reasoning_content", "id": "rs_1", "encrypted_content": "secret"}
thoughts = st.sampled_from(["EqQB", pack_state("a", state), pack_state("b", state)]).map(
    lambda signature: {"type": "thinking", "thinking": "hm", "signature": signature}
)
contents = st.lists(
    st.builds(text, words)
    | st.just(PNG)
    | names.map(lambda name: {"type": "tool_reference", "tool_name": name}),
    max_size=2,
)

# Built once, since Hypothesis checks each new strategy, which takes longer than a draw.
call_ids = st.lists(st.sampled_from(["a", "b", "x" * 70]), max_size=3)
maybe_thought = st.lists(thoughts, max_size=1)
maybe_reminder = st.lists(st.just({"role": "system", "content": "note"}), max_size=1)


@cache
def orders(length):
    return st.permutations(range(length))


@st.composite
def turns(draw):
    """An answer, and what the client then sends."""
    ids = draw(call_ids)
    calls = [call(call_id, draw(names)) for call_id in ids]
    answer = assistant(*draw(maybe_thought), "So" + draw(words), *calls)
    results = [result(call_id, draw(contents), is_error=draw(st.booleans())) for call_id in ids]
    blocks = [*results, text("And" + draw(words))]
    follow_up = user(*(blocks[index] for index in draw(orders(len(blocks)))))
    return [answer, follow_up, *draw(maybe_reminder)]


conversations = st.lists(turns(), min_size=1, max_size=4).map(
    lambda all_turns: [
        [user("go"), *(message for turn in part for message in turn)]
        for part in (all_turns[:-1], all_turns)
    ]
)


def assert_grows(earlier, later, *lists):
    for name in lists:
        assert later[name][: len(earlier[name])] == earlier[name]
    assert earlier | {name: later[name] for name in lists} == later


@both
@given(conversations, st.sampled_from([None, "openai", "deepseek", "gemini"]))
def test_one_more_turn_keeps_the_prefix_for_an_upstream(kind, pair, provider):
    earlier, later = (
        sent(kind, destination(provider=provider), messages=m, tools=TOOLS) for m in pair
    )
    assert_grows(earlier, later, HISTORY_FIELD[kind], "tools")


@both
@given(conversations)
def test_one_more_turn_keeps_the_prefix_from_a_client(kind, pair):
    bodies = [
        sent(kind, destination(provider="openai"), messages=each, tools=TOOLS) for each in pair
    ]
    clients = [inbound(kind, body[HISTORY_FIELD[kind]], tools=body["tools"]) for body in bodies]
    assert_grows(*(unmarked(as_messages(client)) for client in clients), "messages", "tools")


@both
@given(conversations)
def test_a_strict_upstream_takes_any_conversation(kind, pair):
    body = body_of(
        write(kind, destination(account_id="c"), messages=pair[1], tools=TOOLS, stream=True)
    )
    request = fake.Request("POST", PATHS[kind], {}, body)
    assert check(request) is None


@both
@pytest.mark.parametrize("stop", [None, "max_tokens"])
def test_a_whole_reply_reads_like_its_stream(kind, stop):
    reply = fake.Reply("On it.", [("Read", {"n": 1}), ("Ls", {})], thinking="hm", stop=stop)
    streamed, plain = write(kind, stream=True), write(kind)
    request = fake.Request("POST", PATHS[kind], {}, body_of(streamed))
    for message in (
        accumulate(read(streamed.reader, payloads(*fake.frames(request, reply)))),
        plain.reader.whole(dump(whole(request, reply).body)),
    ):
        thought, said, first, second = message["content"]
        assert (thought["thinking"], said["text"]) == ("hm", "On it.")
        assert (first["input"], second["name"]) == ({"n": 1}, "Ls")
        assert message["stop_reason"] == reply.stop_reason
        assert (message["usage"]["input_tokens"], message["usage"]["output_tokens"]) == (120, 30)


junk = st.recursive(
    st.sampled_from([None, True, -1, 0, 2**70, 1.5, "", "x", "text", "function", "\ud83d"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "name", "content", "text"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@cache
def indices(length):
    return st.sampled_from(range(length))


def damaged(data, value):
    """A valid value with junk in a few places, which gets deeper than junk alone would."""
    value = json.loads(dump(value))
    for _ in range(data.draw(st.integers(1, 12))):
        found = list(places(value))
        holder, key = found[data.draw(indices(len(found)))]
        holder[key] = data.draw(junk)
    return value


SETTINGS = {
    "tools": TOOLS,
    "tool_choice": {"type": "tool", "name": "a.b"},
    "system": [text("rules")],
    "thinking": {"type": "adaptive"},
    "output_config": {"effort": "low", "format": {"schema": {"type": "object"}}},
    "stop_sequences": ["x"],
    "service_tier": "auto",
    "stream": True,
}


@both
@pytest.mark.fuzz
@settings(max_examples=examples(100))
@given(conversations, st.data())
def test_a_damaged_messages_request_is_written_or_refused(kind, pair, data):
    with suppress(ApiError):
        assert sent(kind, **damaged(data, SETTINGS | {"messages": pair[1]}))["model"] == "small"


@both
@pytest.mark.fuzz
@settings(max_examples=examples(100))
@given(conversations, st.data())
def test_a_damaged_client_request_is_still_read(kind, pair, data):
    client = inbound(kind, **damaged(data, sent(kind, messages=pair[1], **SETTINGS)))
    assert isinstance(as_messages(client)["messages"], list)
    assert (
        json.loads(body_of(client.relay(destination(accepts={"images": False}))))["model"]
        == "small"
    )
    with suppress(ApiError):
        assert all(body_of(write(client.request, destination())) for write in TRANSLATORS.values())


@both
@pytest.mark.fuzz
@settings(max_examples=examples(100))
@given(turns(), st.data())
def test_a_damaged_reply_is_still_read_in_order(kind, turn, data):
    client = inbound(kind, stream=True)
    stream = [json.loads(each) for each in written(client, events_of(turn[0])) if each[:1] == b"{"]
    stream = damaged(data, stream)
    assert "content" in accumulate(read(write(kind).reader, stream))
    assert all(isinstance(client.restore(dump(each), destination()), bytes) for each in stream)
    body = damaged(data, json.loads(client.writer().whole(turn[0])))
    with suppress(ApiError):
        assert write(kind).reader.whole(dump(body))["role"] == "assistant"


@both
@pytest.mark.fuzz
@settings(max_examples=examples(100))
@given(turns(), st.data())
def test_a_damaged_messages_reply_is_still_written(kind, turn, data):
    events = damaged(data, list(events_of(turn[0])))
    events = [event for event in jsonio.decode(dump(events)) if isinstance(event, dict)]
    assert all(each == b"[DONE]" or json.loads(each) for each in written(inbound(kind), events))
    message = jsonio.decode(dump(damaged(data, turn[0])))
    assert json.loads(inbound(kind).writer().whole(message))["model"] == "auto"
