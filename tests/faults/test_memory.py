"""With 512 MB of memory, a request is served or refused with a cause, whatever it holds."""

import gzip
import resource
from contextlib import ExitStack

import pytest

from shunt.wire.codings import zstd
from tests.faults import large
from tests.faults.kinds import KINDS, PATHS, ask, config, ending
from tests.faults.test_clients import answer_on
from tests.support.fake.apis import whole
from tests.support.process import MEGABYTE
from tests.support.upstream import Raw, Reply, Request, in_order

CAP = 512 * MEGABYTE
HEAD = b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\n"
ROUTED = [("anthropic", "staged"), ("chat", "staged"), ("responses", "staged")]
CROSSED = [("chat", "on-responses"), ("responses", "on-chat")]


@pytest.fixture
def capped(spawn, provider):
    def answer_unread(request):
        provider.requests.clear()
        return whole(Request("POST", request.path, request.headers, b'{"model":"m"}'), Reply("ok"))

    def start(*arguments, **options):
        daemon = spawn(*arguments, **options)
        daemon.limit(resource.RLIMIT_AS, CAP)
        return daemon

    provider.script = answer_unread
    return start


def bomb(coding):
    """Four gigabytes of spaces."""
    return {"gzip": gzip, "zstd": zstd}[coding].compress(b" " * 16 * MEGABYTE) * 256


def wide_window():
    """A zstd frame that asks for a window of a gigabyte, and holds one space."""
    return b"\x28\xb5\x2f\xfd\x00\xa0\x09\x00\x00 "


def with_field(value):
    return b'{"model":"staged","messages":%b}' % value


def test_each_limit_on_a_body_refuses(capped):
    daemon = capped()
    for body, coding, status, cause in [
        (bomb("gzip"), "gzip", 413, "max_request_bytes"),
        (bomb("zstd"), "zstd", 413, "max_request_bytes"),
        (wide_window(), "zstd", 400, "window"),
        (gzip.compress(b"") * 100_000, "gzip", 400, "parts"),
        (b"{}", "br", 415, "gzip or zstd"),
        (b"x" * large.BYTES, None, 400, "not valid JSON"),
        (b'"%b"' % (b"x" * large.BYTES), None, 400, "object"),
        (b'{"model":"%b"}' % (b"x" * large.BYTES), None, 400, "`model`"),
        (with_field(b"[" * 1000 + b"]" * 1000), None, 400, "nested"),
        (with_field(b"[" * large.BYTES), None, 413, "values"),
        (with_field(b"[%b0]" % (b"{}," * (large.BYTES // 3))), None, 413, "values"),
        (with_field(b"[%b0]" % (b"{}," * 200_000)), None, 413, "messages"),
        (with_field(b'"%b"' % (b"\\ud83d" * (large.BYTES // 6))), None, 400, "surrogates"),
    ]:
        response = daemon.post(body, headers={"content-encoding": coding})
        assert (response.status, cause in response.error) == (status, True), response.error
    assert ending(ask(daemon, "anthropic", "staged")) == "whole"


def test_each_limit_on_a_connection_refuses(capped):
    daemon = capped()
    chunk = b"%x\r\n%b\r\n" % (MEGABYTE, b" " * MEGABYTE)
    for sent, status in [
        (HEAD + b"content-length: %d\r\n\r\n" % (4 * CAP), 413),
        (HEAD + b"transfer-encoding: chunked\r\n\r\n" + chunk * 33, 413),
        (HEAD + b"x-long: " + b"x" * MEGABYTE, 431),
        (HEAD + b"a: b\r\n" * 100_000, 431),
    ]:
        with daemon.connect() as connection:
            connection.sendall(sent)
            assert answer_on(connection).status == status
    assert ending(ask(daemon, "anthropic", "staged")) == "whole"


def test_a_declared_length_reserves_nothing_and_the_next_request_is_refused(
    capped, provider, judge
):
    daemon = capped(config(provider, judge, "[server]\nmax_concurrent_requests = 100\n"))
    asking = HEAD + b"expect: 100-continue\r\ncontent-length: %d\r\n\r\n" % large.BYTES
    with ExitStack() as stack:
        for _ in range(100):
            connection = stack.enter_context(daemon.connect())
            connection.sendall(asking)
            assert connection.recv(100).startswith(b"HTTP/1.1 100")
        refused = ask(daemon, "anthropic", "plain")
        assert (refused.status, refused.headers["retry-after"]) == (503, "1")


@pytest.mark.parametrize("coding", ["gzip", "zstd"])
def test_a_bomb_from_an_upstream_is_an_error(capped, provider, coding):
    daemon, body = capped(), bomb(coding)
    for status, kind, stream, outcome in [
        (200, "application/json", False, 502),
        (200, "text/event-stream", True, "error event"),
        (500, "application/json", False, 500),
    ]:
        headers = {"content-encoding": coding, "content-type": kind}
        provider.script = in_order(Raw(status, body, headers))
        assert ending(ask(daemon, "anthropic", "plain", stream=stream)) == outcome
    assert "memory" not in daemon.log


def outcomes(daemon, shape, kinds):
    """The status of each turn that was neither served nor refused as the client's fault."""
    statuses = {
        (api, model): daemon.post(large.SHAPES[shape](api, model), PATHS[api]).status
        for api, model in kinds
    }
    resident, mapped = map(daemon.megabytes, ("VmHWM", "VmPeak"))
    print(f"{shape}: {resident:.0f} MB resident, {mapped:.0f} MB mapped, {[*statuses.values()]}")
    return {kind: status for kind, status in statuses.items() if status not in (200, 400, 413)}


@pytest.mark.parametrize(
    "shape", ["text", pytest.param("tools", marks=pytest.mark.real), "values in arguments"]
)
def test_a_costly_body_fits(capped, shape):
    assert not outcomes(capped(), shape, [("anthropic", "on-chat"), ("responses", "staged")])


def test_a_request_that_finds_too_little_memory_fails_alone(capped):
    daemon = capped()
    assert ending(ask(daemon, "anthropic", "on-chat")) == "whole"
    daemon.limit(resource.RLIMIT_AS, int(daemon.megabytes("VmSize") + 100) * MEGABYTE)
    response = daemon.post(large.SHAPES["wide text"]("anthropic", "on-chat"))
    assert (response.status, "too little memory" in response.error) == (503, True)
    assert ending(ask(daemon, "anthropic", "on-chat")) == "whole"


@pytest.mark.soak
def test_the_widest_text_fits_in_a_messages_turn_and_ends_no_daemon(capped):
    daemon = capped()
    assert not outcomes(daemon, "wide text", [("anthropic", "plain"), ("anthropic", "staged")])
    assert set(outcomes(daemon, "wide text", [*KINDS, *CROSSED]).values()) <= {503}
    assert "internal error" not in daemon.log
    assert ending(ask(daemon, "anthropic", "on-chat")) == "whole"


@pytest.mark.soak
@pytest.mark.parametrize("shape", [shape for shape in large.SHAPES if shape != "wide text"])
def test_any_other_costly_body_fits_in_every_kind_of_turn(capped, shape):
    unserved = outcomes(capped(), shape, [*KINDS, *ROUTED, *CROSSED])
    # Half a million blocks, each written as a Responses part, can take more than there is.
    may_be_refused = {("anthropic", "on-responses"): 503} if shape == "empty blocks" else {}
    assert unserved.items() <= may_be_refused.items()
