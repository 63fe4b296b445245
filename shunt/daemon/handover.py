"""A daemon's side of a restart, as the new one or as the old. `handover_protocol` has the steps."""

import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import msgspec
import trio

from shunt.daemon.gateway import Gateway
from shunt.daemon.handover_protocol import (
    Channel,
    LedgerRead,
    Message,
    SessionChanged,
    Spent,
    Stop,
    Synced,
    TakeOver,
)
from shunt.failure import Failure
from shunt.routing.session import SessionState, decode_state, encode_state
from shunt.store.caps import Cost

ANSWER_SECONDS = 10


class _OtherDaemon:
    """Keeps this daemon's sessions and the other one's the same, for as long as both run."""

    def __init__(self, gateway: Gateway, channel: Channel) -> None:
        self.gone = trio.Event()
        self._gateway = gateway
        self._channel = channel
        self._merging = False

    def close(self) -> None:
        self._channel.close()

    async def _exchange_messages(self, handle: Callable[[Message], None]) -> None:
        sessions = self._gateway.sessions
        # Daemons that share a store get each other's changes from there.
        if not self._gateway.shared:
            sessions.listeners.append(self._send_session)
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._channel.keep_sending)
                while message := await self._channel.receive():
                    if isinstance(message, SessionChanged):
                        self._merge(message)
                    else:
                        handle(message)
                nursery.cancel_scope.cancel()
        finally:
            with suppress(ValueError):
                sessions.listeners.remove(self._send_session)
            self.gone.set()

    def _send_session(self, key: str, state: SessionState | None) -> None:
        if state and not self._merging:
            self._channel.send(SessionChanged(key, msgspec.Raw(encode_state(state))))

    def _merge(self, message: SessionChanged) -> None:
        self._merging = True
        with suppress(msgspec.DecodeError):
            if state := decode_state(message.state):
                self._gateway.sessions.merge(message.key, state)
        self._merging = False


class Predecessor(_OtherDaemon):
    """The daemon that this one replaces."""

    def __init__(self, gateway: Gateway, fd: int) -> None:
        super().__init__(gateway, Channel(socket.socket(fileno=fd)))
        self._synced = trio.Event()

    async def request_fds(self) -> list[int]:
        """The descriptors of its lock, and then of its listening sockets. Raises `Failure`."""
        self._channel.request_fds()
        with trio.move_on_after(ANSWER_SECONDS):
            if fds := await self._channel.receive_fds():
                return fds
        raise Failure("the running daemon stopped or did not answer; see `shunt status`")

    async def take_over(self, nursery: trio.Nursery, request: TakeOver) -> None:
        """Returns once it has stopped accepting connections, and its sessions are here."""
        self._channel.send(request)
        nursery.start_soon(self._run)
        with trio.move_on_after(ANSWER_SECONDS):
            await self._synced.wait()

    async def report_ledger_read(self) -> None:
        await self._gateway.accounting.wait_for_ledger()
        self._channel.send(LedgerRead())

    def stop(self, seconds: float) -> None:
        self._channel.send(Stop(seconds))

    async def _run(self) -> None:
        await self._exchange_messages(self._handle)
        self.close()
        self._handle(Spent([], []))
        self._synced.set()

    def _handle(self, message: Message) -> None:
        match message:
            case Spent(costs, reservations):
                self._gateway.accounting.budget.follow_predecessor(costs, reservations)
            case Synced():
                self._synced.set()


class Successor(_OtherDaemon):
    """A daemon that may replace this one."""

    def __init__(
        self, gateway: Gateway, peer: socket.socket, stop: Callable[[float], None]
    ) -> None:
        super().__init__(gateway, Channel(peer))
        # This daemon must not exit before then, or the other could count a call twice.
        self.has_read_ledger = trio.Event()
        self._stop = stop

    async def is_ready(self) -> bool:
        """Waits for it to load its config. False if it has failed."""
        return await self._channel.receive_fds() is not None

    async def offer(self, fds: Sequence[int]) -> TakeOver | None:
        """Sends it the descriptors. None if it cannot use them after all."""
        self._channel.send_fds(fds)
        answer = await self._channel.receive()
        return answer if isinstance(answer, TakeOver) else None

    async def synchronise(self) -> None:
        """Keeps it up to date with sessions and spending, until it exits."""
        gateway, ledger = self._gateway, self._gateway.accounting.ledger
        await gateway.stop_saving_sessions()
        try:
            if ledger:
                await trio.to_thread.run_sync(ledger.pause)
            if not gateway.shared:
                self._send_costs(map(Cost.of, ledger.unwritten if ledger else ()))
                gateway.accounting.budget.listeners.append(self._send_costs)
            for key, state in gateway.sessions.items():
                self._send_session(key, state)
            self._channel.send(Synced())
            await self._exchange_messages(self._handle)
            # No command could stop these turns now, and no daemon would learn how they end.
            self._stop(0)
        finally:
            self._handle(LedgerRead())

    def _send_costs(self, costs: Iterable[Cost]) -> None:
        reservations = self._gateway.accounting.budget.spending.reservations
        self._channel.send(Spent(list(costs), reservations))

    def _handle(self, message: Message) -> None:
        match message:
            case LedgerRead():
                if ledger := self._gateway.accounting.ledger:
                    ledger.resume()
                self.has_read_ledger.set()
            case Stop(seconds):
                self._stop(seconds)
