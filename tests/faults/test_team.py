"""Two daemons with examples/team.toml, behind real nginx with examples/nginx.conf."""

import ssl
import threading
from contextlib import closing
from functools import partial
from http.client import HTTPSConnection

import pytest
import trustme

from tests.faults.kinds import body_for, ending
from tests.faults.test_machine import pausing_until
from tests.support import daemon as support
from tests.support.daemon import Client, Response
from tests.support.nginx import example, example_nginx
from tests.support.turns import OPUS, SONNET, turn

pytestmark = pytest.mark.real

TOKEN = {"x-api-key": "anns-token", "host": "shunt.example.com"}
SESSIONS = [f"session-{number}" for number in range(40)]
TROUBLE = ["Bash!"] * 4


@pytest.fixture
def daemons(spawn, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:anns-token,ci:the-token-of-ci")
    monkeypatch.setenv("TEAM_KEY_1", "first-key")
    monkeypatch.setenv("TEAM_KEY_2", "second-key")
    preset = 'provider = "anthropic"'
    config = example("team.toml", {preset: f'{preset}\nbase_url = "{provider.url}"'})
    return [spawn(config, tmp_path / name) for name in ("first", "second")]


@pytest.fixture
def front(daemons, tmp_path, monkeypatch):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    monkeypatch.setattr(support, "HTTPConnection", partial(HTTPSConnection, context=trust))
    with example_nginx([daemon.port for daemon in daemons], tmp_path, authority) as port:
        yield Client(port)


def turns_of(daemon):
    return daemon.log.count("claude-auto -> ")


def target(front, session, *steps):
    response = front.post(turn(*steps, stream=True), headers=TOKEN, session=session)
    assert ending(response) == "whole"
    return response.route[0]


def test_sessions_keep_their_pins_and_outlive_a_daemon(front, daemons):
    first, second = daemons
    on_first = set()
    for session in SESSIONS:
        before = turns_of(first)
        assert target(front, session, *TROUBLE) == OPUS
        if turns_of(first) > before:
            on_first.add(session)
    assert 0 < len(on_first) < len(SESSIONS)
    # Only a pin sends a turn with no trouble in it to the capable model.
    assert {target(front, session, "Read") for session in SESSIONS * 2} == {OPUS}

    second.child.kill()
    second.child.wait()
    for session in SESSIONS:
        assert target(front, session, "Read") == (OPUS if session in on_first else SONNET)
        assert target(front, session, *TROUBLE) == OPUS


@pytest.mark.parametrize("header", ["session-id", "session_id"])
def test_a_codex_session_stays_on_one_daemon(front, daemons, header):
    for _ in range(6):
        headers = TOKEN | {header: "one"}
        assert front.post(body_for("responses", "claude-auto"), "/v1/responses", headers).route[0]
    assert sorted(map(turns_of, daemons)) == [0, 6]


def test_requests_with_no_session_are_spread(front, daemons):
    for _ in range(6):
        target(front, None)
    assert list(map(turns_of, daemons)) == [3, 3]


def test_a_large_turn_streams_live_and_outlasts_a_stop(front, daemons, provider):
    provider.script = pausing_until(gate := threading.Event())
    body = turn(task="word " * 400_000, stream=True)
    with closing(front.open(body, headers=TOKEN, session="one")) as connection:
        response = connection.getresponse()
        assert response.readline() == b"event: message_start\n"
        for daemon in daemons:
            daemon.child.terminate()
        gate.set()
        assert ending(Response.read(response)) == "whole"


def test_a_stranger_reaches_neither_the_keys_nor_the_controls(front, provider):
    assert front.post(turn()).status == 401
    assert front.post({}, "/_shunt/status").status == 404
    assert not provider.requests
