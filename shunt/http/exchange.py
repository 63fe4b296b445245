"""One request from a client and the answer to it, with the limits on both."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from http import HTTPStatus

import h11
import trio

from shunt.http.byte_budget import Reservation
from shunt.http.connection import CONNECTION_ERRORS, MAX_HEAD_BYTES, HttpConnection
from shunt.http.types import JSON, RawHeaders, decode_headers
from shunt.wire import jsonio
from shunt.wire.codings import Decoder
from shunt.wire.errors import ApiError

HEAD_SECONDS = 30.0
BODY_IDLE_SECONDS = 60.0
# How long a client may take over one write. Long, since a terminal's job can be suspended.
WRITE_SECONDS = 600.0
_LINGER_SECONDS = 2
_MIN_PIECE_BYTES = 4096

_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class ClientGone(Exception):
    pass


class Exchange:
    def __init__(self, connection: HttpConnection) -> None:
        self._connection = connection
        self.method = self.path = self.query = ""
        self.headers: dict[str, str] = {}
        # Set once the answer has begun.
        self.status: int | None = None
        self.closing = False

    @property
    def peer_address(self) -> str:
        """Without the port. Empty if the client has gone."""
        with suppress(OSError):
            if peer := self._connection.transport.socket.getpeername():
                return str(peer[0])
        return ""

    async def read_head(self) -> None:
        with trio.move_on_after(HEAD_SECONDS) as waiting:
            try:
                head = await self._connection.next_event()
            except h11.RemoteProtocolError as error:
                status = error.error_status_hint
                raise _head_too_large() if status == 431 else _malformed(status) from None
            except CONNECTION_ERRORS:
                raise ClientGone from None
        if waiting.cancelled_caught:
            raise ApiError(408, f"the request's headers took over {HEAD_SECONDS:g} s")
        if not isinstance(head, h11.Request):
            raise ClientGone
        self.method = head.method.decode()
        self.path, _, self.query = head.target.decode().partition("?")
        # h11 applies its limit only to a head that is still incomplete.
        if len(head.target) + sum(len(n) + len(v) + 4 for n, v in head.headers) > MAX_HEAD_BYTES:
            self.closing = True
            raise _head_too_large()
        self.headers = decode_headers(head.headers)
        if "transfer-encoding" not in self.headers and not self._declared_size:
            self._connection.http.next_event()

    async def read_body(
        self, limit: int, reservation: Reservation | None = None, *, decoded: bool = True
    ) -> bytes:
        """Without a `reservation`, the `limit` should be small."""
        coding = self.headers.get("content-encoding") if decoded else None
        decoder = Decoder(coding)
        if self._declared_size > limit:
            raise _body_too_large(limit)
        if self._connection.http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        expected = None if coding or "transfer-encoding" in self.headers else self._declared_size
        # A buffer that grows is copied over and over while other uploads grow beside it.
        pieces, size, received = list[bytes](), 0, 0
        with reservation.upload() if reservation else nullcontext():
            while data := await self._read_some():
                if (received := received + len(data)) > limit:
                    raise _body_too_large(limit)
                for piece in decoder.feed(data):
                    _append(pieces, piece)
                    if (size := size + len(piece)) > limit:
                        raise _body_too_large(limit)
                    if coding:
                        # One read can inflate a thousandfold.
                        await trio.lowlevel.checkpoint()
                    if reservation:
                        await reservation.grow(size, expected, limit)
            decoder.end()
            if reservation:
                await reservation.finish()
        return b"".join(pieces)

    async def run_until_disconnect(self, *tasks: Callable[[], Awaitable[None]]) -> None:
        """Run the tasks until one of them ends or the client leaves, and cancel the rest."""

        async def race(task: Callable[[], Awaitable[None]]) -> None:
            with suppress(ClientGone):
                await task()
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            for task in (self._wait_for_disconnect, *tasks[1:]):
                nursery.start_soon(race, task)
            await race(tasks[0])

    async def respond(self, status: int, body: bytes, headers: RawHeaders) -> None:
        head = self._head(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self._send(head, *self._data(body), h11.EndOfMessage())

    async def respond_json(self, document: object) -> None:
        await self.respond(200, jsonio.encode(document), [JSON])

    def start(self, status: int, headers: RawHeaders, data: bytes = b"") -> None:
        """It never waits. Follow it with `write`, even of nothing, to be sure that all has left."""
        self._connection.send_nowait(self._head(status, headers), *self._data(data))

    async def write(self, data: bytes) -> None:
        await self._send(*self._data(data))

    async def finish(self, data: bytes = b"") -> None:
        await self._send(*self._data(data), h11.EndOfMessage())

    async def linger(self) -> None:
        """Closing on unread bytes resets the connection, and the answer could be lost."""
        if self.status and self._connection.http.their_state in (
            h11.IDLE,
            h11.SEND_BODY,
            h11.ERROR,
        ):
            with trio.move_on_after(_LINGER_SECONDS), suppress(*CONNECTION_ERRORS):
                await self._connection.transport.send_eof()
                async for _ in self._connection.transport:
                    pass

    @property
    def _declared_size(self) -> int:
        return int(self.headers.get("content-length", 0))

    async def _wait_for_disconnect(self) -> None:
        pipelined = 0
        with suppress(*CONNECTION_ERRORS):
            while size := await self._connection.receive():
                # The rest of its next request can wait in the socket.
                if (pipelined := pipelined + size) > MAX_HEAD_BYTES:
                    await trio.sleep_forever()

    async def _read_some(self) -> bytes:
        try:
            return await self._connection.read_body(BODY_IDLE_SECONDS)
        except trio.TooSlowError:
            silent = f"the request's body was silent for {BODY_IDLE_SECONDS:g} s"
            raise ApiError(408, silent) from None
        except h11.RemoteProtocolError:
            raise _malformed(400) from None
        except CONNECTION_ERRORS:
            raise ClientGone from None

    def _head(self, status: int, headers: RawHeaders) -> h11.Response:
        self.status = status
        if self.closing or self._connection.http.their_state is not h11.DONE:
            headers = [*headers, (b"connection", b"close")]
        return h11.Response(
            status_code=status, headers=list(headers), reason=_PHRASES.get(status, "")
        )

    def _data(self, data: bytes) -> list[h11.Data]:
        bodiless = self.method == "HEAD" or self.status in (204, 304)
        return [h11.Data(data)] if data and not bodiless else []

    async def _send(self, *events: h11.Event) -> None:
        try:
            await self._connection.send(*events, seconds=WRITE_SECONDS)
        except (trio.TooSlowError, *CONNECTION_ERRORS):
            raise ClientGone from None


def _append(pieces: list[bytes], piece: bytes) -> None:
    # Kept apart, the pieces of a body that trickles in would take fifty times its size.
    if pieces and len(pieces[-1]) < _MIN_PIECE_BYTES:
        pieces[-1] += piece
    else:
        pieces.append(piece)


def _body_too_large(limit: int) -> ApiError:
    return ApiError(413, f"the request is over max_request_bytes, which is {limit}")


def _head_too_large() -> ApiError:
    return ApiError(431, f"the request's headers are over {MAX_HEAD_BYTES // 1024} KiB")


def _malformed(status: int) -> ApiError:
    # h11's own message quotes the line, which could hold a credential.
    return ApiError(status, "the request is not valid HTTP/1.1, or was cut short")
