"""The daemon, its clients and its upstreams in one trio run, for tests on `autojump_clock`.

That clock jumps as soon as every task waits. So nothing here uses a thread, and all connections
are Unix sockets: TCP may deliver a byte after its `send` has returned, and so after a jump.
"""

import json
import math
import os
import socket
from collections import defaultdict
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from tempfile import TemporaryDirectory
from unittest import mock

import h11
import trio
import trio.testing

from shunt.config import paths
from shunt.daemon.endpoints import Endpoints
from shunt.daemon.gateway import Gateway
from shunt.daemon.options import Options
from shunt.http.connection import CONNECTION_ERRORS, HttpConnection
from shunt.http.connector import Connector
from shunt.http.server import HttpServer
from shunt.http.types import EVENT_STREAM, JSON, decode_headers
from tests.faults.kinds import PATHS, body_for
from tests.support.daemon import HEADERS, Response
from tests.support.fake.apis import frames, whole
from tests.support.fake.exchange import Reply, Request, encode
from tests.support.turns import keyed

PING = b'event: ping\ndata: {"type": "ping"}\n\n'
# Longer than any timeout, so that one which is missing fails its test and does not hang it.
_TEST_SECONDS = 4 * 3600


def now():
    """The seconds since the test began."""
    return round(trio.current_time(), 6)


def nowhere():
    """The dead URL of the `home` fixture. Upstreams are told apart by their keys."""
    return os.environ["SHUNT_ANTHROPIC_BASE_URL"]


def upstream(name, kind="anthropic"):
    return keyed(name, nowhere(), kind)


def _stream(plain):
    return trio.SocketStream(trio.socket.from_stdlib_socket(plain))


async def _read_body(connection):
    body = b""
    while data := await connection.read_body():
        body += data
    return body


class Call:
    """One request as an upstream sees it. An answer is an async function that takes this."""

    def __init__(self, connection, request):
        self._connection = connection
        self.request = request
        self.began = now()
        # When the answer was complete, or the daemon hung up on it.
        self.ended = None

    def frames(self, text="Some words"):
        return frames(self.request, Reply(text))

    async def start(self, status=200):
        kind = EVENT_STREAM if self.request.json.get("stream") and status == 200 else JSON
        await self._connection.send(h11.Response(status_code=status, headers=[kind]))

    async def write(self, *pieces):
        await self._connection.send(*map(h11.Data, pieces))

    async def end(self):
        await self._connection.send(h11.EndOfMessage())

    def body_of(self, reply):
        if self.request.json.get("stream"):
            return b"".join(frames(self.request, reply))
        return encode(whole(self.request, reply).body)


def replying(reply, after=0):
    async def answer(call):
        await trio.sleep(after)
        await call.start()
        await call.write(call.body_of(reply))
        await call.end()

    return answer


def stalling(events):
    """Begins a reply, with so many events of a stream or bytes of a document, and stops."""

    async def answer(call):
        await call.start()
        if call.request.json.get("stream"):
            await call.write(*call.frames()[:events])
        else:
            await call.write(call.body_of(Reply("Some words"))[:events])
        await trio.sleep_forever()

    return answer


async def silent(call):
    await trio.sleep_forever()


class Client:
    """One connection to the daemon."""

    def __init__(self, plain):
        self._stream = _stream(plain)
        self._connection = HttpConnection(h11.CLIENT, self._stream)
        # For the last answer: the time of each piece of its body, with the piece.
        self.arrivals = []

    async def write(self, data):
        await self._stream.send_all(data)

    async def send(self, body, path="/v1/messages", headers=None):
        data = json.dumps(body)
        sent = {"host": "localhost", "content-length": len(data), **HEADERS, **(headers or {})}
        lines = "".join(f"{name}: {value}\r\n" for name, value in sent.items())
        await self.write(f"POST {path} HTTP/1.1\r\n{lines}\r\n{data}".encode())

    async def response(self):
        connection, http = self._connection, self._connection.http
        if connection.reusable:
            http.start_next_cycle()
        # The request went out as raw bytes, and h11 reads an answer only once it has seen one.
        http.send(h11.Request(method="GET", target="/", headers=[("host", "localhost")]))
        http.send(h11.EndOfMessage())
        head, self.arrivals = await connection.next_event(), []
        while data := await connection.read_body():
            self.arrivals.append((now(), data))
        body = b"".join(data for _, data in self.arrivals)
        return Response(head.status_code, decode_headers(head.headers), body)

    async def post(self, *arguments, **options):
        await self.send(*arguments, **options)
        return await self.response()

    async def wait_closed(self):
        """Returns whatever came before the daemon closed its side."""
        return b"".join([data async for data in self._stream])

    def times_of(self, part):
        return [time for time, data in self.arrivals if part in data]

    def close(self):
        self._connection.close()


class _Log:
    def __init__(self):
        self.bugs = []

    def line(self, text):
        pass

    def bug(self, error):
        self.bugs.append(error)


class VirtualDaemon:
    """It keeps no ledger and no session file, since threads write those."""

    def __init__(self, gateway, nursery, address, scripts):
        self.server = HttpServer(Endpoints(gateway, None, on_loopback=True), gateway.log)
        self.stopped = trio.Event()
        # Each `TurnFinished`, and by upstream name each `Call`.
        self.turns, self.calls = [], defaultdict(list)
        gateway.accounting.listeners.append(self.turns.append)
        self._gateway, self._nursery, self._address = gateway, nursery, address
        self._scripts = scripts
        self._clients = []

    @property
    def rows(self):
        return [call.row for turn in self.turns for call in turn.calls]

    @property
    def breakers(self):
        return self._gateway.sender.health.report(self._gateway.core.table.upstreams)

    def connect(self):
        plain = socket.socket(socket.AF_UNIX)
        plain.connect(self._address)
        self._clients.append(Client(plain))
        return self._clients[-1]

    async def open(self, *arguments, **options):
        """Sends a request, and returns its connection once the daemon has done all it can."""
        client = self.connect()
        await client.send(*arguments, **options)
        await trio.testing.wait_all_tasks_blocked()
        return client

    async def post(self, *arguments, **options):
        with closing(self.connect()) as client:
            return await client.post(*arguments, **options)

    async def ask(self, api, model, **fields):
        return await self.post(body_for(api, model, **fields), PATHS[api])

    async def post_at_once(self, bodies):
        """The time of each answer with the answer, in order of arrival."""
        answers = []

        async def post(body):
            response = await self.post(body)
            answers.append((now(), response))

        async with trio.open_nursery() as nursery:
            for body in bodies:
                nursery.start_soon(post, body)
        return answers

    async def serve(self, listener):
        await self.server.serve([listener])
        self.stopped.set()

    async def connect_to_upstream(self, origin):
        near, far = map(_stream, socket.socketpair())
        self._nursery.start_soon(self._be_upstream, HttpConnection(h11.SERVER, far))
        return HttpConnection(h11.CLIENT, near)

    async def assert_nothing_outlasts_the_clients(self):
        for client in self._clients:
            client.close()
        self.server.stop(math.inf)
        await trio.testing.wait_all_tasks_blocked()
        assert self.stopped.is_set()
        assert all(call.ended is not None for calls in self.calls.values() for call in calls)
        assert self._gateway.log.bugs == []

    async def _be_upstream(self, connection):
        with closing(connection), suppress(*CONNECTION_ERRORS):
            while isinstance(head := await connection.next_event(), h11.Request):
                headers, body = decode_headers(head.headers), await _read_body(connection)
                call = Call(connection, Request("POST", head.target.decode(), headers, body))
                await self._answer(call, connection)
                if not connection.reusable:
                    return
                connection.http.start_next_cycle()

    async def _answer(self, call, connection):
        async def wait_for_hangup():
            with suppress(*CONNECTION_ERRORS):
                await connection.transport.socket.recv(1, socket.MSG_PEEK)
            nursery.cancel_scope.cancel()

        key = call.request.credential
        name = key.removeprefix("key-of-") if key.startswith("key-of-") else "anthropic"
        script = self._scripts.get(name) or self._scripts.get("others") or [replying(Reply("ok"))]
        answer = script[min(len(self.calls[name]), len(script) - 1)]
        self.calls[name].append(call)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(wait_for_hangup)
            with suppress(*CONNECTION_ERRORS):
                await answer(call)
            nursery.cancel_scope.cancel()
        call.ended = now()


@asynccontextmanager
async def virtual_daemon(config="", **scripts):
    """A script lists an upstream's answers, of which the last repeats.

    Its keyword is the upstream's name, or `others` for all that have no script of their own.
    """
    assert isinstance(trio.lowlevel.current_clock(), trio.testing.MockClock)
    paths.default_config().write_text(config)
    with ExitStack() as stack:
        gateway = stack.enter_context(closing(Gateway(Options(), _Log())))
        # Not pytest's folder, whose path can be too long for a socket.
        address = f"{stack.enter_context(TemporaryDirectory())}/socket"
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(address)
        listener.listen(128)
        async with trio.open_nursery() as nursery:
            daemon = VirtualDaemon(gateway, nursery, address, scripts)
            stack.enter_context(mock.patch.object(Connector, "connect", daemon.connect_to_upstream))
            nursery.start_soon(daemon.serve, listener)
            with trio.fail_after(_TEST_SECONDS):
                yield daemon
            await daemon.assert_nothing_outlasts_the_clients()
            nursery.cancel_scope.cancel()
