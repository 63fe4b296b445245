"""A client may leave, stall or dawdle at any point. It costs the daemon nothing afterwards."""

import gc
import json
import random
import socket
import struct
from http.client import HTTPResponse

import pytest

from shunt.http.exchange import Exchange
from shunt.wire.request import Request
from tests.faults import misdeeds
from tests.faults.kinds import KINDS, PATHS, ask, body_for, content_judge, ending
from tests.support.daemon import Response, eventually
from tests.support.upstream import Handler, Raw, Reply, in_order

ONE_AT_A_TIME = "[server]\nmax_concurrent_requests = 1\n"


def request_for(api, model, headers="", **fields):
    body = json.dumps(body_for(api, model, **fields))
    head = f"POST {PATHS[api]} HTTP/1.1\r\nhost: localhost\r\nanthropic-version: 2023-06-01\r\n"
    head += f"x-claude-code-session-id: one\r\ncontent-length: {len(body)}\r\n{headers}\r\n"
    return (head + body).encode()


def answer_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    return Response.read(response)


def leave(connection, abruptly):
    if abruptly:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def wait_for_a_free_slot(daemon):
    eventually(lambda: daemon.get("/v1/models").status == 200)


def test_a_client_that_leaves_within_its_request_reaches_no_upstream(gateway, provider, judge):
    daemon, chance = gateway(head=ONE_AT_A_TIME), random.Random(1)
    for api, model in KINDS * 10:
        sent, connection = request_for(api, model), daemon.connect()
        connection.sendall(sent[: chance.randrange(len(sent))])
        leave(connection, chance.random() < 0.5)
    wait_for_a_free_slot(daemon)
    assert not provider.requests + judge.requests


@pytest.mark.parametrize("abruptly", [False, True])
@pytest.mark.parametrize("share", [0, 0.4])
def test_a_client_that_leaves_within_the_reply_ends_the_call(gateway, provider, share, abruptly):
    provider.script = in_order(misdeeds.stopping_at(share, "hang"))
    daemon = gateway(head=ONE_AT_A_TIME)
    for api, model in KINDS:
        for stream in (True, False):
            provider.requests.clear()
            connection = daemon.connect()
            connection.sendall(request_for(api, model, stream=stream))
            assert provider.wait_until(lambda: provider.requests)
            if share and stream and model != "held":
                assert connection.recv(12) == b"HTTP/1.1 200"
            leave(connection, abruptly)
            assert provider.wait_until(lambda: not provider.open_connections)
            wait_for_a_free_slot(daemon)
    assert daemon.metric("shunt_requests_total", status="499") == 2 * len(KINDS)


@pytest.mark.parametrize(
    ("model", "source"), [("judged", "llm-classifier"), ("held", "advisor_approve")]
)
def test_a_client_that_leaves_during_a_verdict_loses_no_review(gateway, judge, model, source):
    judge.script = in_order(Handler.hang)
    daemon = gateway()
    with daemon.connect() as connection:
        connection.sendall(request_for("anthropic", model))
        assert judge.wait_until(lambda: judge.requests)
    assert judge.wait_until(lambda: not judge.open_connections)
    judge.script = content_judge
    assert ask(daemon, "anthropic", model).route == ("plain", source)


def test_a_request_may_come_one_byte_at_a_time(gateway):
    with gateway().connect() as connection:
        for api, model in KINDS:
            for byte in request_for(api, model, stream=True):
                connection.sendall(bytes([byte]))
            assert ending(answer_on(connection)) == "whole"


def test_an_offer_to_change_protocols_is_passed_over(gateway, provider):
    offer = "connection: upgrade, http2-settings\r\nupgrade: h2c\r\nhttp2-settings: AAMA\r\n"
    with gateway().connect() as connection:
        connection.sendall(request_for("anthropic", "plain", offer))
        assert answer_on(connection).text == "ok"
    assert not {"upgrade", "http2-settings"} & provider.requests[0].headers.keys()


def test_requests_that_are_sent_ahead_are_answered_in_order(gateway):
    with gateway().connect() as connection:
        last = request_for("anthropic", "strong", "connection: close\r\n")
        connection.sendall(request_for("anthropic", "plain") + last)
        answers = connection.makefile("rb").read()
    assert 0 < answers.index(b'"model":"plain"') < answers.index(b'"model":"strong"')


@pytest.mark.parametrize("on_a_thread", [False, True])
def test_a_request_is_freed_as_it_ends_and_not_at_a_later_collection(
    gateway, provider, monkeypatch, on_a_thread
):
    def held_now():
        return sum(type(each) in (Request, Exchange) for each in gc.get_objects())

    if on_a_thread:
        monkeypatch.setattr("shunt.offload._INLINE_BYTES", 0)
    daemon = gateway()
    gc.collect()
    before = held_now()
    gc.disable()
    try:
        for answer in (Reply("ok"), Raw(500), *misdeeds.UNANSWERED.values(), misdeeds.bad_chunk):
            provider.script = in_order(answer)
            for api, model in KINDS:
                ask(daemon, api, model, stream=True)
                ask(daemon, api, model, session=None)
        assert ask(daemon, "chat", "plain", n=2).status == 400
        assert daemon.post(b"{").status == 400
        eventually(lambda: held_now() <= before)
    finally:
        gc.enable()
