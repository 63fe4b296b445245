"""The task that keeps a daemon's connection for sessions, forces and notifications."""

from collections.abc import Callable
from contextlib import suppress

import trio

from shunt.daemon.log import Log
from shunt.daemon.shared_sessions import SharedSessionStore
from shunt.failure import StoreError
from shunt.store.postgres import notifications
from shunt.store.postgres.database import Database
from shunt.store.postgres.sessions import SessionChanges, SessionConnection

_RETRY_SECONDS = 0.25
_AFTER_A_BUG = "shunt failed to share its sessions; see `shunt logs`"


class SessionSync:
    def __init__(
        self,
        database: Database,
        sessions: SharedSessionStore,
        log: Log,
        on_forces: Callable[[dict[str, str]], None],
        on_spending: Callable[[str], None],
    ) -> None:
        """`on_spending` is called with the name of a daemon that reports a cap to be near."""
        self.failure: str | None = None
        # Set once the first attempt is over, however it went.
        self.tried = trio.Event()
        self._database = database
        self._sessions = sessions
        self._log = log
        self._on_forces = on_forces
        self._on_spending = on_spending
        self._connection: SessionConnection | None = None
        self._has_forces = False
        self._under_way: SessionChanges | None = None
        # A limiter of its own, so that no turn's claim waits for a thread.
        self._limiter = trio.CapacityLimiter(1)

    async def run(self) -> None:
        while True:
            try:
                self._connection = await trio.to_thread.run_sync(
                    SessionConnection, self._database, limiter=self._limiter, abandon_on_cancel=True
                )
                await self._follow(self._connection)
            except StoreError as error:
                self.failure = str(error)
            except Exception as bug:
                if self.failure != _AFTER_A_BUG:
                    self._log.bug(bug)
                self.failure = _AFTER_A_BUG
            if self._connection:
                self._connection.close()
            self._sessions.go_offline(self._under_way)
            self._connection, self._under_way, self._has_forces = None, None, False
            self.tried.set()
            await trio.sleep(_RETRY_SECONDS)

    def close(self) -> None:
        """Saves what has changed, after which any daemon may take the sessions."""
        if self._connection:
            with suppress(StoreError):
                self._connection.exchange(self._sessions.last_changes())
            self._connection.close()

    async def _follow(self, connection: SessionConnection) -> None:
        schedule = self._sessions.schedule
        while True:
            schedule.begin()
            # Shielded, since changes that were taken and not sent would be lost.
            with trio.CancelScope(shield=True):
                await self._exchange(connection)
            if not self._has_forces:
                self._has_forces = True
                self._on_forces(await trio.to_thread.run_sync(connection.forces))
            self.failure = None
            self.tried.set()
            with schedule.until_due():
                while True:
                    for notification in connection.notifications():
                        self._handle(notification)
                    await trio.lowlevel.wait_readable(connection.fileno)

    async def _exchange(self, connection: SessionConnection) -> None:
        changes = self._under_way = self._sessions.take_changes()
        claimed = await trio.to_thread.run_sync(connection.exchange, changes, limiter=self._limiter)
        self._under_way = None
        for main, states in claimed.items():
            try:
                self._sessions.accept(main, states)
            except Exception as bug:
                # A router's change, made again here, must not end the daemon.
                self._log.bug(bug)
        self._sessions.ask_again()

    def _handle(self, notification: notifications.Notification) -> None:
        match notification:
            case notifications.SessionWanted(main, daemon):
                self._sessions.release(main, daemon)
            case notifications.SessionGiven():
                self._sessions.schedule.run_within(0)
            case notifications.ForcesChanged():
                self._has_forces = False
                self._sessions.schedule.run_within(0)
            case notifications.SpendingChanged(daemon):
                self._on_spending(daemon)
