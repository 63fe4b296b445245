"""The fake upstream itself: the official SDKs can read it, and its faults are real ones."""

import json
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection, IncompleteRead

import anthropic
import openai
import pytest
import trustme

from tests.support.upstream import Handler, Reply, Upstream, cut_after, in_order

HELLO = [{"role": "user", "content": "hello"}]
REPLY = Reply("Let me look.", [("Read", {"path": "é"})], thinking="Where is it?")
TURN = json.dumps({"model": "local", "max_tokens": 9, "messages": HELLO, "stream": True})


@pytest.fixture
def upstream():
    with Upstream(in_order(REPLY)) as upstream:
        yield upstream


def test_messages_stream(upstream):
    client = anthropic.Anthropic(base_url=upstream.url, api_key="dummy")
    with client.messages.stream(model="claude-opus-5-6", max_tokens=9, messages=HELLO) as stream:
        message = stream.get_final_message()
    thinking, text, call = message.content
    assert (thinking.thinking, text.text, call.input) == (REPLY.thinking, REPLY.text, {"path": "é"})
    assert (message.stop_reason, message.usage.cache_read_input_tokens) == ("tool_use", 900)


def test_chat_stream(upstream):
    client = openai.OpenAI(base_url=f"{upstream.url}/any/prefix", api_key="dummy")
    options = {"include_usage": True}
    with client.chat.completions.stream(model="m", messages=HELLO, stream_options=options) as s:
        completion = s.get_final_completion()
    message = completion.choices[0].message
    assert message.content == REPLY.text
    assert message.tool_calls[0].function.arguments == '{"path": "é"}'
    assert completion.usage.prompt_tokens == 1020


def test_responses_stream(upstream):
    client = openai.OpenAI(base_url=f"{upstream.url}/v1", api_key="dummy")
    with client.responses.stream(model="m", input=HELLO) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        response = stream.get_final_response()
    assert len(deltas) > 1
    assert "".join(deltas) == response.output_text == REPLY.text
    assert [item.type for item in response.output] == ["reasoning", "message", "function_call"]


def test_one_tls_connection_serves_several_requests():
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    with (
        Upstream(tls=authority) as upstream,
        closing(HTTPSConnection("127.0.0.1", upstream.port, context=context)) as connection,
    ):
        for _ in range(2):
            connection.request("POST", "/v1/messages", TURN)
            assert b"message_stop" in connection.getresponse().read()
        assert (upstream.connections, len(upstream.requests)) == (1, 2)


@pytest.mark.parametrize(
    ("fault", "failure"), [(cut_after(3), IncompleteRead), (Handler.reset, ConnectionResetError)]
)
def test_broken_connections(upstream, fault, failure):
    upstream.script = in_order(fault)
    with closing(HTTPConnection("127.0.0.1", upstream.port)) as connection:
        connection.request("POST", "/v1/messages", TURN)
        with pytest.raises(failure):
            connection.getresponse().read()


def test_a_hang_ends_when_the_client_leaves(upstream):
    upstream.script = in_order(Handler.hang)
    with closing(HTTPConnection("127.0.0.1", upstream.port)) as connection:
        connection.request("POST", "/v1/messages", TURN)
        assert upstream.wait_until(lambda: upstream.requests)
        assert upstream.open_connections == 1
    assert upstream.wait_until(lambda: upstream.open_connections == 0)
