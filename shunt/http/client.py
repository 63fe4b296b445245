"""HTTP requests over pooled connections. Every failure leaves here as an `ApiError`."""

import os
import ssl
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import cast

import h11
import trio

from shunt.http import tls
from shunt.http.connection import CONNECTION_ERRORS, Body, HttpConnection
from shunt.http.connector import Connector
from shunt.http.types import Origin, RawHeaders
from shunt.wire.codings import Decoder
from shunt.wire.errors import ApiError
from shunt.wire.request import Pieces

_MAX_IDLE_CONNECTIONS = 64
_MAX_IDLE_SECONDS = 90


class TimedOut(ApiError):
    def __init__(self, message: str) -> None:
        super().__init__(504, message)


class _NotDelivered(trio.BrokenResourceError):
    """The upstream closed the connection before it had the whole request."""


class ConnectionPool:
    def __init__(self) -> None:
        self._connector = Connector()
        # Timed by the wall clock, which runs on while a laptop sleeps and its connections die.
        self._idle: deque[tuple[Origin, HttpConnection, float]] = deque()

    async def request(
        self,
        origin: Origin,
        method: str,
        target: str,
        headers: RawHeaders,
        pieces: Pieces,
        on_sent: Callable[[], None] = lambda: None,
    ) -> "Response":
        """Returns once the answer's headers are in. The caller closes the response.

        If a pooled connection fails, the request is sent again only where that cannot repeat work.
        """
        body = Body(pieces)
        framing = [(b"content-length", b"%d" % len(body))] if body or method == "POST" else []
        head = h11.Request(method=method, target=target, headers=[*headers, *framing])
        with as_api_error():
            if pooled := self._take_idle(origin):
                # The upstream may have closed it just as it was taken.
                with suppress(
                    *(CONNECTION_ERRORS if method in ("GET", "HEAD") else (_NotDelivered,))
                ):
                    return await self._send_request(origin, pooled, head, body, on_sent)
            return await self._send_request(
                origin, await self._connector.connect(origin), head, body, on_sent
            )

    def release(self, origin: Origin, connection: HttpConnection) -> None:
        if not connection.reusable or connection.http.trailing_data != (b"", False):
            connection.close()
            return
        connection.http.start_next_cycle()
        self._idle.append((origin, connection, time.time()))
        if len(self._idle) > _MAX_IDLE_CONNECTIONS:
            self._idle.popleft()[1].close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    def _take_idle(self, origin: Origin) -> HttpConnection | None:
        now = time.time()
        for entry in reversed(list(self._idle)):
            to, connection, since = entry
            stale = abs(now - since) > _MAX_IDLE_SECONDS
            if stale or to == origin:
                self._idle.remove(entry)
                # An idle connection is readable only if the other side is closing it.
                if not (stale or connection.transport.socket.is_readable()):
                    return connection
                connection.close()
        return None

    async def _send_request(
        self,
        origin: Origin,
        connection: HttpConnection,
        head: h11.Request,
        body: Body,
        on_sent: Callable[[], None],
    ) -> "Response":
        written = False
        try:
            # A server may answer and close before it has read a large body.
            with suppress(trio.BrokenResourceError):
                await connection.send(head, h11.Data(cast("bytes", body)), h11.EndOfMessage())
                written = True
                on_sent()
            while not isinstance(answer := await connection.next_event(), h11.Response):
                if not isinstance(answer, h11.InformationalResponse):
                    raise trio.BrokenResourceError
        except BaseException as error:
            undelivered = isinstance(error, CONNECTION_ERRORS) and (
                not written or connection.closed_unread()
            )
            connection.close()
            if undelivered:
                raise _NotDelivered from error
            raise
        return Response(self, origin, connection, answer)


class Response:
    def __init__(
        self, pool: ConnectionPool, origin: Origin, connection: HttpConnection, head: h11.Response
    ) -> None:
        self.status = head.status_code
        self.headers: RawHeaders = list(head.headers)
        self.bytes_read = 0
        self._pool = pool
        self._origin = origin
        self._connection: HttpConnection | None = connection
        self._decoder: Decoder | None = None
        self._decoded: Iterator[bytes] = iter(())

    def header(self, name: bytes) -> str:
        return next((value.decode("latin-1") for key, value in self.headers if key == name), "")

    async def read_raw(self, idle_seconds: float) -> bytes:
        """The next bytes of the body, as they were sent; empty at its end."""
        if not self._connection:
            return b""
        try:
            with as_api_error():
                data = await self._connection.read_body(idle_seconds)
        except trio.TooSlowError:
            raise TimedOut(f"was silent for {idle_seconds:g} s") from None
        if self._connection.http.their_state is not h11.SEND_BODY:
            self.close()
        return data

    async def read(self, idle_seconds: float) -> bytes:
        """Like `read_raw`, with the content coding undone. A cancelled call loses no bytes."""
        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            decoder = self._decoder = self._decoder or Decoder(self.header(b"content-encoding"))
            if piece := next(self._decoded, b""):
                # One read can inflate a thousandfold, and other turns must not wait for all that.
                # A cancellation here would lose the piece.
                await trio.lowlevel.cancel_shielded_checkpoint()
            while not piece:
                if not (data := await self.read_raw(idle_seconds)):
                    decoder.end()
                    break
                self._decoded = filter(None, decoder.feed(data))
                piece = next(self._decoded, b"")
        except ApiError as error:
            if error.status >= 500:
                raise
            raise ApiError(502, f"sent a reply that cannot be read: {error}") from None
        self.bytes_read += len(piece)
        return piece

    def close(self) -> None:
        """Before the body's end, this cancels the call."""
        if connection := self._connection:
            self._connection = None
            self._pool.release(self._origin, connection)


@contextmanager
def as_api_error() -> Iterator[None]:
    """The message is worded to follow an upstream's name. h11's own would quote the bytes."""
    try:
        yield
    except h11.RemoteProtocolError:
        raise ApiError(502, "closed the connection early, or does not speak HTTP") from None
    except CONNECTION_ERRORS as error:
        raise ApiError(502, _explain(error)) from None


def _explain(error: BaseException) -> str:
    while cause := error.__cause__:
        error = cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else cause
    if isinstance(error, ssl.SSLError):
        return tls.explain(error)
    if isinstance(error, OSError) and not isinstance(error, ConnectionResetError | BrokenPipeError):
        known = error.errno is not None and error.errno > 0
        return f"cannot be reached: {os.strerror(error.errno or 0) if known else error}"
    return "reset the connection"
