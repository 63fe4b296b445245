"""One end of an HTTP/1.1 connection: h11 on a trio stream."""

import fcntl
import math
import os
import termios
import traceback
from collections.abc import Iterator
from contextlib import suppress

import h11
import trio

from shunt.wire.request import Pieces

MAX_HEAD_BYTES = 64 * 1024
_RECEIVE_BYTES = 256 * 1024
# For the reads that follow a full one. A large body then takes a third less time.
_BULK_BYTES = 1024 * 1024
_SEND_BYTES = 512 * 1024

# What a connection can fail with, whoever is at fault.
CONNECTION_ERRORS = (
    OSError,
    trio.BrokenResourceError,
    trio.ClosedResourceError,
    h11.RemoteProtocolError,
)


class Body:
    """For `h11.Data`, which passes on anything that has a length."""

    def __init__(self, pieces: Pieces) -> None:
        self.pieces = pieces
        self._size = sum(map(len, pieces))

    def __len__(self) -> int:
        return self._size


class HttpConnection:
    def __init__(
        self,
        role: type[h11.CLIENT] | type[h11.SERVER],
        transport: trio.SocketStream,
        stream: trio.abc.Stream | None = None,
    ) -> None:
        """`stream` is whatever wraps the `transport`, such as TLS."""
        self.http = h11.Connection(role, MAX_HEAD_BYTES)
        self.transport = transport
        self._stream = stream or transport
        # trio's streams yield to the event loop on every call, which takes longer than the call.
        # So a socket with no TLS is used directly while it is ready.
        self._is_plain = self._stream is transport
        self._has_yielded = True
        self._read_size = _RECEIVE_BYTES
        self._unsent: list[bytes | memoryview] = []

    async def send(self, *events: h11.Event, seconds: float = math.inf) -> None:
        """Raises `trio.TooSlowError` if the other side takes longer than `seconds`."""
        self.send_nowait(*events)
        if self._unsent:
            unsent, self._unsent = self._unsent, []
            with trio.fail_after(seconds):
                for data in _writes(unsent):
                    await self._stream.send_all(data)

    def send_nowait(self, *events: h11.Event) -> None:
        """What the socket does not take at once goes with the next `send`, as does any error."""
        for event in events:
            for part in self.http.send_with_data_passthrough(event) or ():
                self._unsent += part.pieces if isinstance(part, Body) else [part]
        if self._is_plain and 0 < sum(map(len, self._unsent)) <= _SEND_BYTES:
            data = b"".join(self._unsent)
            try:
                sent = os.write(self.transport.socket.fileno(), data)
            except OSError:
                return
            self._unsent = [data[sent:]] if sent < len(data) else []

    async def receive(self) -> int:
        """Take in what has arrived. Returns its size, which is 0 if the other side has closed."""
        if self._is_plain:
            # Every second read yields in any case, so that a fast sender holds up no one else.
            data = self._read() if self._has_yielded else None
            self._has_yielded = data is None
            while data is None:
                await trio.lowlevel.wait_readable(self.transport.socket)
                data = self._read()
            self._read_size = _BULK_BYTES if len(data) >= _RECEIVE_BYTES else _RECEIVE_BYTES
        else:
            data = bytes(await self._stream.receive_some(_RECEIVE_BYTES))
        self.http.receive_data(data)
        return len(data)

    async def next_event(self) -> object:
        try:
            while (event := self.http.next_event()) is h11.NEED_DATA:
                await self.receive()
        except h11.RemoteProtocolError as error:
            # h11 leaves it in a cycle, which would keep the request until the next collection.
            traceback.clear_frames(error.__traceback__)
            raise
        return event

    async def read_body(self, idle_seconds: float = math.inf) -> bytes:
        """As much of the body as has arrived; empty at its end. Raises `trio.TooSlowError`."""
        pieces: list[bytes] = []
        while self.http.their_state is h11.SEND_BODY:
            while type(event := self.http.next_event()) is h11.Data:
                pieces.append(event.data)
            if pieces:
                break
            if event is h11.NEED_DATA:
                with trio.fail_after(idle_seconds):
                    await self.receive()
        # Joining would copy even one piece.
        return pieces[0] if len(pieces) == 1 else b"".join(pieces)

    @property
    def reusable(self) -> bool:
        return self.http.our_state is h11.DONE and self.http.their_state is h11.DONE

    def closed_unread(self) -> bool:
        """Whether the other side had closed before all that was sent reached it.

        An orderly close acknowledges every byte that has arrived, which a reset need not.
        Only Linux tells how many are unacknowledged.
        """
        with suppress(OSError):
            if self.http.trailing_data == (b"", True):
                return any(fcntl.ioctl(self.transport.socket.fileno(), termios.TIOCOUTQ, bytes(4)))
        return False

    def close(self) -> None:
        """At once, so that it also works in a cancelled task. HTTP frames its own messages."""
        self.transport.socket.close()

    def _read(self) -> bytes | None:
        try:
            return os.read(self.transport.socket.fileno(), self._read_size)
        except BlockingIOError:
            return None


def _writes(pieces: Pieces) -> Iterator[bytes | memoryview]:
    """Small pieces are joined, to save system calls. Large ones are cut, since TLS copies each."""
    batch: list[bytes | memoryview] = []
    size = 0
    for piece in pieces:
        if batch and size + len(piece) > _SEND_BYTES:
            yield b"".join(batch)
            batch, size = [], 0
        if len(piece) > _SEND_BYTES:
            for start in range(0, len(piece), _SEND_BYTES):
                yield memoryview(piece)[start : start + _SEND_BYTES]
        else:
            batch.append(piece)
            size += len(piece)
    if size:
        yield b"".join(batch)
