"""Input past a limit gets a clear refusal, and the daemon serves on."""

import gzip
import json
from http.client import HTTPResponse

import pytest

from shunt.wire.codings import zstd
from tests.support.daemon import Response, eventually
from tests.support.turns import STAGE, turn
from tests.support.upstream import Handler, Reply, in_order

SMALL = "[server.limits]\nmax_request_bytes = 10000\n" + STAGE
HEAD = b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\nanthropic-version: 2023-06-01\r\n"
PADDED = json.dumps(turn(task="x" * 10000)).encode()


def answer_to(daemon, sent):
    with daemon.connect() as connection:
        connection.sendall(sent)
        response = HTTPResponse(connection)
        response.begin()
        return Response.read(response)


@pytest.mark.parametrize(
    ("body", "coding", "status", "cause"),
    [
        (b"", None, 400, "not valid JSON"),
        (b'{"model": "claude-auto"', None, 400, "not valid JSON"),
        (b'{"model": "\xff"}', None, 400, "`model`"),
        (b"[]", None, 400, "object"),
        (b'{"model": 4}', None, 400, "`model`"),
        (b'{"model":"m","a":%s%s}' % (b"[" * 1000, b"]" * 1000), None, 400, "nested"),
        (PADDED, None, 413, "max_request_bytes"),
        (gzip.compress(PADDED, mtime=0), "gzip", 413, "max_request_bytes"),
        (zstd.compress(PADDED), "zstd", 413, "max_request_bytes"),
        (b"not zstd", "zstd", 400, "damaged"),
        (gzip.compress(b"{}", mtime=0)[:-4], "gzip", 400, "cut short"),
        (b"{}", "br", 415, "gzip or zstd"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_is_refused_with_its_cause(serve, anthropic, body, coding, status, cause):
    daemon = serve(SMALL)
    response = daemon.post(body, headers={"content-encoding": coding})
    assert (response.status, response.json["type"]) == (status, "error")
    assert cause in response.error
    assert not anthropic.requests
    assert daemon.post(turn()).status == 200


def test_an_error_has_the_shape_of_the_callers_api(serve):
    error = serve().post(b"{", "/v1/chat/completions").json
    assert (list(error), error["error"]["type"]) == (["error"], "invalid_request_error")


def test_a_million_values_are_too_many_but_commas_in_text_are_not(serve):
    daemon = serve()
    assert daemon.post(turn(task=",[{" * 1_000_000)).status == 200
    assert daemon.post(turn(messages=[{}] * 1_000_000)).status == 413


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (HEAD + b"content-length: 10001\r\n\r\n", 413),
        (HEAD + b"transfer-encoding: chunked\r\n\r\n" + b"3e8\r\n%s\r\n" % (b" " * 1000) * 11, 413),
        (HEAD + b"x-big: " + b"x" * 66000 + b"\r\n\r\n", 431),
        (HEAD + b"x-big: " + b"x" * 600000, 431),
        (HEAD + b"x-api-key sk-secret\r\n\r\n", 400),
        (HEAD + b"transfer-encoding: chunked\r\n\r\nsk-secret\r\n", 400),
        (b"\x16\x03\x01\x02\x00", 400),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_http_is_refused_and_the_connection_closed(serve, sent, status):
    response = answer_to(serve(SMALL), sent)
    assert (response.status, response.headers["connection"]) == (status, "close")
    assert "sk-secret" not in response.error


def test_a_client_that_asks_first_is_told_to_continue(serve):
    body = json.dumps(turn()).encode()
    with serve().connect() as connection:
        connection.sendall(HEAD + b"expect: 100-continue\r\ncontent-length: %d\r\n\r\n" % len(body))
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(body)
        assert connection.recv(100).startswith(b"HTTP/1.1 ")


def test_too_many_requests_at_once_get_503_until_one_ends(serve, anthropic):
    anthropic.script = in_order(Handler.hang, Reply("ok"))
    daemon = serve("[server]\nmax_concurrent_requests = 1\n" + STAGE)
    waiting = daemon.open(turn())
    assert anthropic.wait_until(lambda: anthropic.requests)
    refused = daemon.post(turn())
    assert (refused.status, refused.headers["retry-after"]) == (503, "1")
    assert daemon.get("/health").status == 200
    waiting.close()
    eventually(lambda: daemon.post(turn()).status == 200)
