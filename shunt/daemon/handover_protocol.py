"""`shunt restart`: a new daemon takes the place of an old one, over a Unix socket.

1. The new one loads its config and sends a byte. Until step 3, a failure leaves the old one as is.
2. The old one sends its lock and its listening sockets, so the port never closes.
3. The new one binds any new address, and sends `TakeOver`.
4. The old one stops accepting and saving sessions, pauses its ledger, and sends all its sessions
   and the costs that the ledger lacks, then `Synced`.
5. The new one serves. It reads its spending from the ledger, and sends `LedgerRead`.
6. Until the old one's last turn ends, each sends the other every change to a session.

The two may be different releases: a message that is not understood is skipped.
"""

import socket
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import trio
from msgspec import Raw, Struct

from shunt.daemon.options import MAX_FDS
from shunt.store.caps import Cost, Reservation

_RECEIVE_BYTES = 256 * 1024
# Only a daemon that has stopped reading lets this much pile up.
_MAX_UNSENT_BYTES = 64 * 1024 * 1024


class TakeOver(Struct, tag=True):
    drain_seconds: float
    # The new daemon accepts from the same sockets, so nothing queued on them is lost.
    shares_listeners: bool


class SessionChanged(Struct, tag=True):
    key: str
    state: Raw


class Spent(Struct, tag=True):
    """Keeps the new daemon's spending caps exact."""

    costs: list[Cost]
    # Of all the turns still under way.
    reservations: list[Reservation]


class Synced(Struct, tag=True):
    pass


class LedgerRead(Struct, tag=True):
    pass


class Stop(Struct, tag=True):
    """The new daemon is stopping or being replaced, and the old one must end no later."""

    seconds: float


Message = TakeOver | SessionChanged | Spent | Synced | LedgerRead | Stop


class Channel:
    """The socket to the other daemon. After step 2 it carries a line of JSON for each message."""

    def __init__(self, peer: socket.socket) -> None:
        peer.setblocking(False)
        self._socket = peer
        self._lines: deque[bytes] = deque()
        self._partial_line = b""
        self._unsent = bytearray()
        self._has_unsent = trio.Event()

    def close(self) -> None:
        self._socket.close()

    def request_fds(self) -> None:
        with suppress(OSError):
            self._socket.send(b" ")

    def send_fds(self, fds: Sequence[int]) -> None:
        with suppress(OSError):
            socket.send_fds(self._socket, [b" "], fds)

    async def receive_fds(self) -> list[int] | None:
        """Empty for a request, and None if the other daemon has gone."""
        await trio.lowlevel.wait_readable(self._socket)
        with suppress(ConnectionError):
            data, fds, _, _ = socket.recv_fds(self._socket, 1, MAX_FDS)
            return fds if data else None
        return None

    def send(self, message: Message) -> None:
        """Writes at once, so that a change arrives ahead of the client's next turn. Never waits."""
        self._unsent += msgspec.json.encode(message) + b"\n"
        self._write()
        if self._unsent:
            self._has_unsent.set()

    async def keep_sending(self) -> None:
        """Writes what `send` could not. Never returns."""
        while True:
            await self._has_unsent.wait()
            self._has_unsent = trio.Event()
            while self._unsent:
                await trio.lowlevel.wait_writable(self._socket)
                self._write()

    async def receive(self) -> Message | None:
        """None once the other daemon has gone."""
        while self._lines or await self._read():
            with suppress(IndexError, msgspec.DecodeError):
                message: Message = msgspec.json.decode(self._lines.popleft(), type=Message)
                return message
        return None

    async def _read(self) -> bool:
        await trio.lowlevel.wait_readable(self._socket)
        with suppress(ConnectionError):
            data = self._socket.recv(_RECEIVE_BYTES)
            *whole, self._partial_line = (self._partial_line + data).split(b"\n")
            self._lines += whole
            return bool(data)
        return False

    def _write(self) -> None:
        try:
            if len(self._unsent) > _MAX_UNSENT_BYTES:
                self._socket.shutdown(socket.SHUT_RDWR)
            del self._unsent[: self._socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()
