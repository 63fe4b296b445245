"""All that a daemon shares with others through PostgreSQL. Importing it loads psycopg."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar

import trio

from shunt import amounts
from shunt.config import paths
from shunt.config.table import RouteTable
from shunt.daemon.forces import Force, Forces
from shunt.daemon.live_status import MAX_SHOWN
from shunt.daemon.log import Log
from shunt.daemon.session_sync import SessionSync
from shunt.daemon.shared_ledger import SharedLedger
from shunt.daemon.shared_sessions import SharedSessionStore
from shunt.failure import StoreError
from shunt.labels import LIVE_SECONDS
from shunt.routing.session import SessionState
from shunt.routing.turn import Turn
from shunt.store.caps import Spending
from shunt.store.postgres import forces, sessions
from shunt.store.postgres.database import Connection, Database
from shunt.store.postgres.writer import BatchWriter
from shunt.store.spool import Spool
from shunt.wire.errors import ApiError

_ANSWER_SECONDS = 3
_T = TypeVar("_T")


class SharedState:
    def __init__(
        self,
        database: Database,
        table: RouteTable,
        spending: Spending,
        log: Log,
        resolve_force: Callable[[str], str],
    ) -> None:
        self.sessions = SharedSessionStore()
        self.ledger = SharedLedger(
            BatchWriter(database, Spool(paths.spool_folder())), spending, table, log
        )
        self.forces = SharedForces(self, resolve_force)
        self._sync = SessionSync(
            database, self.sessions, log, self.forces.replace, self.ledger.on_cap_near
        )
        self._database = database
        self._log = log
        # Its own limit, so that many members' requests use few connections.
        self._limiter = trio.CapacityLimiter(2)

    @property
    def failure(self) -> str | None:
        return self._sync.failure or self.ledger.failure

    @property
    def problem(self) -> str | None:
        waiting = f"{amounts.counted(self.ledger.waiting_calls, 'call')} waiting to be written"
        outage = self.failure and f"{self.failure}; turns go on from memory, with {waiting}"
        return "; ".join(filter(None, (outage, *self.ledger.spool_problems))) or None

    async def start(self, nursery: trio.Nursery) -> None:
        """Returns once the forces are known, or the store is found to be down."""
        for task in (self._sync.run, self.ledger.run, self._log_outages):
            nursery.start_soon(task)
        await self._sync.tried.wait()

    def close(self) -> None:
        self._sync.close()
        self.ledger.close()

    async def latest_states(self, client: str | None, now: float) -> dict[str, SessionState]:
        """The live sessions of all daemons. During an outage, only those of this one."""

        def read(connection: Connection) -> dict[str, SessionState]:
            return sessions.latest(connection, client, now - LIVE_SECONDS, MAX_SHOWN)

        with suppress(StoreError):
            return await self.in_transaction(read) | self.sessions.held_states()
        return dict(self.sessions.items())

    async def in_transaction(self, work: Callable[[Connection], _T]) -> _T:
        """Raises `StoreError`, at once if the store is known to be down."""

        def run() -> _T:
            if self._sync.failure:
                raise StoreError(self._sync.failure)
            with self._database.transaction(_ANSWER_SECONDS) as connection:
                return work(connection)

        return await trio.to_thread.run_sync(run, limiter=self._limiter)

    async def _log_outages(self) -> None:
        was_down = False
        while True:
            await self.ledger.exchanged.wait()
            is_down = bool(self.failure)
            if is_down != was_down:
                self._log.line(self.failure or "PostgreSQL can be used again")
            was_down = is_down


class SharedForces(Forces):
    """Every daemon has a copy of them all, so that no turn has to ask."""

    def __init__(self, shared: SharedState, resolve: Callable[[str], str]) -> None:
        super().__init__(shared.sessions)
        self._in_transaction = shared.in_transaction
        self._resolve = resolve
        self._copy: Mapping[str, str] = {}

    def replace(self, models: Mapping[str, str]) -> None:
        self._copy = models

    def for_turn(self, turn: Turn, *, by_members: bool = True) -> Force | None:
        """A model that this daemon's config lacks would otherwise go to the default upstream."""
        with suppress(ApiError):
            if force := super().for_turn(turn, by_members=by_members):
                self._resolve(force.model)
            return force
        return None

    def _models(self) -> Mapping[str, str]:
        return self._copy

    async def _change(self, models: Mapping[str, str | None]) -> None:
        try:
            self._copy = await self._in_transaction(lambda each: forces.change(each, models))
        except StoreError as error:
            raise ApiError(503, str(error)) from None
