"""Faults that show only in a stream that goes quiet, or in a conversation that goes on."""

import threading
from contextlib import closing
from itertools import groupby

import pytest

from shunt.config.server import Server
from tests.faults.kinds import KINDS, PATHS, body_for
from tests.faults.test_machine import pausing_until
from tests.support.daemon import events_in
from tests.support.turns import OPUS, SONNET, STAGE, turn
from tests.support.upstream import Reply, in_order

PINGS = {
    "anthropic": b'data: {"type":"ping"}\n',
    "responses": b'data: {"type":"keepalive"}\n',
    "chat": b": ping\n",
}
NOTES = 'handoff_notes = { escalation_note = "Take over.", deescalation_note = "Carry on." }\n'


def test_a_ping_is_due_after_15_seconds():
    assert Server().sse_keepalive_seconds == 15


@pytest.mark.parametrize(("api", "model"), [kind for kind in KINDS if kind[1] != "held"])
def test_a_quiet_stream_gets_the_ping_that_its_client_heeds(gateway, provider, api, model):
    provider.script = pausing_until(gate := threading.Event())
    daemon = gateway(head="[server]\nsse_keepalive_seconds = 0.01\n")
    body = body_for(api, model, stream=True)
    with closing(daemon.open(body, PATHS[api], {"session-id": "one"})) as connection:
        response = connection.getresponse()
        assert PINGS[api] in iter(response.readline, b"")
        gate.set()
        assert not any(event.get("type") == "error" for event in events_in(response.read()))


def test_no_model_sees_its_thinking_behind_a_changed_prefix(serve, anthropic):
    """The fake refuses that, as the API does. The session goes up with a note, and down again."""
    daemon = serve(STAGE + 'deescalate = "cache_aware"\npayback_turns = 1000\n' + NOTES)
    body, targets = turn(system="Be brief.", thinking={"type": "adaptive"}), []
    for number, failed in enumerate([False, *[True] * 4, *[False] * 12]):
        anthropic.script = in_order(
            Reply(calls=[("Bash" if failed else "Edit", {"n": number})], thinking="A thought")
        )
        response = daemon.post(body, session="one")
        assert response.status == 200, response.error
        targets.append(response.route[0])
        *_, call = content = response.json["content"]
        result = {"type": "tool_result", "tool_use_id": call["id"], "is_error": failed}
        body["messages"] += [
            {"role": "assistant", "content": content},
            {"role": "user", "content": [result | {"content": "output"}]},
        ]
    assert [target for target, _ in groupby(targets)] == [SONNET, OPUS, SONNET]
    assert any(b"Take over." in request.body for request in anthropic.requests)
    assert b"A thought" in anthropic.requests[-1].body
