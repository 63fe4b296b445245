"""Accepting connections, and letting their requests finish at the end."""

import errno
import math
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol

import h11
import trio

from shunt.http.connection import CONNECTION_ERRORS, HttpConnection
from shunt.http.exchange import HEAD_SECONDS, ClientGone, Exchange
from shunt.http.types import JSON
from shunt.wire.errors import ApiError

# Longer than clients keep an idle connection, so that it is they who close it.
_KEEP_ALIVE_SECONDS = 600
# When stopping: how long a kept connection may take to bring a request that was on its way.
_KEPT_GRACE_SECONDS = 0.1
# The same for a new connection. That is sure to bring one, and its client would not retry.
_NEW_GRACE_SECONDS = 1.0
_ACCEPT_RETRY_SECONDS = 0.1


class Application(Protocol):
    async def handle(self, exchange: Exchange) -> None:
        """Answer the request, or raise `ApiError`."""

    def error_body(self, exchange: Exchange, error: ApiError) -> bytes: ...


class ServerLog(Protocol):
    def line(self, text: str) -> None: ...

    def bug(self, error: BaseException) -> None: ...


class HttpServer:
    def __init__(self, application: Application, log: ServerLog) -> None:
        self._application = application
        self._log = log
        # Set once it accepts no more connections.
        self.closed = trio.Event()
        self._stopping = False
        self._accept_queued = True
        self._serving = trio.CancelScope()
        # Each wait for a connection or a request, with the grace that it gets when stopping.
        self._idle: dict[trio.CancelScope, float] = {}
        self._busy: set[Exchange] = set()
        self._accept_failed = False

    async def serve(self, listeners: Sequence[socket.socket]) -> None:
        """Returns after `stop`, once the last request is over. It closes the `listeners`."""
        with self._serving:
            async with trio.open_nursery() as connections:
                try:
                    async with trio.open_nursery() as accepting:
                        for listener in listeners:
                            accepting.start_soon(self._listen, listener, connections)
                finally:
                    self.closed.set()

    def stop(self, seconds: float, *, accept_queued: bool = True) -> None:
        """Requests under way get `seconds` to finish.

        Turn off `accept_queued` if another process goes on accepting from the same sockets.
        """
        self._stopping = True
        self._accept_queued &= accept_queued
        self._serving.deadline = min(self._serving.deadline, trio.current_time() + seconds)
        self._shorten_idle_waits()
        for exchange in self._busy:
            exchange.closing = True

    async def _listen(self, plain: socket.socket, connections: trio.Nursery) -> None:
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(plain))
        with listener.socket:
            while not self._stopping:
                with self._idle_wait(math.inf, 0):
                    await self._accept(listener, connections)
            # Closing would reset the clients that the system has already connected.
            with trio.move_on_after(_NEW_GRACE_SECONDS):
                while self._accept_queued and listener.socket.is_readable():
                    await self._accept(listener, connections)

    async def _accept(self, listener: trio.SocketListener, connections: trio.Nursery) -> None:
        try:
            connections.start_soon(self._serve_connection, await listener.accept())
            self._accept_failed = False
        except OSError as error:
            if not self._accept_failed:
                self._log.line(f"cannot accept connections: {error.strerror}")
            self._accept_failed = True
            # Descriptors have run out, and idle connections would keep theirs for minutes.
            self._shorten_idle_waits()
            with trio.CancelScope(shield=True):
                await trio.sleep(_ACCEPT_RETRY_SECONDS)

    async def _serve_connection(self, stream: trio.SocketStream) -> None:
        connection = HttpConnection(h11.SERVER, stream)
        timeouts = HEAD_SECONDS, _NEW_GRACE_SECONDS
        try:
            while await self._wait_for_request(connection, *timeouts):
                await self._serve_one(connection)
                if not connection.reusable:
                    return
                connection.http.start_next_cycle()
                timeouts = _KEEP_ALIVE_SECONDS, _KEPT_GRACE_SECONDS
        except ClientGone:
            pass
        except Exception as bug:
            self._log.bug(bug)
        finally:
            connection.close()

    async def _wait_for_request(
        self, connection: HttpConnection, seconds: float, grace: float
    ) -> bool:
        with self._idle_wait(seconds, grace), suppress(*CONNECTION_ERRORS):
            return bool(connection.http.trailing_data[0] or await connection.receive())
        # On a busy loop the deadline can pass before a request that has come is noticed.
        with suppress(*CONNECTION_ERRORS):
            return connection.transport.socket.is_readable() and bool(await connection.receive())
        return False

    @contextmanager
    def _idle_wait(self, seconds: float, grace: float) -> Iterator[None]:
        with trio.move_on_after(grace if self._stopping else seconds) as waiting:
            self._idle[waiting] = grace
            try:
                yield
            finally:
                del self._idle[waiting]

    def _shorten_idle_waits(self) -> None:
        for waiting, grace in self._idle.items():
            waiting.deadline = min(waiting.deadline, trio.current_time() + grace)

    async def _serve_one(self, connection: HttpConnection) -> None:
        exchange = Exchange(connection)
        exchange.closing = self._stopping
        self._busy.add(exchange)
        try:
            await exchange.read_head()
            await self._application.handle(exchange)
        except ClientGone:
            raise
        except ApiError as error:
            await self._send_error(exchange, error)
        except Exception as bug:
            await self._send_error(exchange, self._explain(bug))
        finally:
            self._busy.discard(exchange)
        await exchange.linger()

    async def _send_error(self, exchange: Exchange, error: ApiError) -> None:
        """An answer that has begun is left unfinished, and its connection closes."""
        if exchange.status is None:
            body = self._application.error_body(exchange, error)
            await exchange.respond(error.status, body, [JSON, *error.headers])

    def _explain(self, bug: Exception) -> ApiError:
        if cause := _exhausted_resource(bug):
            self._log.line(cause)
            return ApiError(503, cause, [(b"retry-after", b"5")])
        self._log.bug(bug)
        return ApiError(500, "shunt failed on this request; see `shunt logs`")


def _exhausted_resource(error: BaseException) -> str | None:
    """What the machine ran out of; None if the error is a bug."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_exhausted_resource, error.exceptions)), None)
    if isinstance(error, MemoryError):
        return "shunt has too little memory for this request"
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return "shunt has too many open files for this request"
    return None
