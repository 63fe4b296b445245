"""The task that writes a daemon's calls to the shared store, and reads the team's spending.

One round trip that does both is called an exchange.
"""

import math
import secrets
import time
from collections.abc import Iterable

import trio
from cachetools import LRUCache

from shunt.config.table import RouteTable
from shunt.daemon.log import Log
from shunt.daemon.schedule import Schedule
from shunt.store.caps import CapState, Cost, Reservation, Spending, TeamSpending
from shunt.store.postgres.spending import SpendingReport
from shunt.store.postgres.writer import BatchWriter
from shunt.store.schema import LedgerRow, RefusalRow, SessionProject
from shunt.store.spool import Batch
from shunt.store.writer import MAX_WAITING_ROWS

# How long a turn waits for an exchange, before this daemon decides from its own figures.
_WAIT_SECONDS = 2
# The team's spending is read again for a turn if it is older than this.
_STALE_SECONDS = 3
# Between exchanges, a daemon may spend its equal share of what is left of a cap, divided by this.
_SHARE_MARGIN = 3
_MAX_CLIENTS = 4096
_AFTER_A_BUG = "shunt failed to write to PostgreSQL; see `shunt logs`"


class SharedLedger:
    def __init__(
        self, writer: BatchWriter, spending: Spending, table: RouteTable, log: Log
    ) -> None:
        self.writer = writer
        self.table = table
        # How many exchanges with the store have begun, and how many are over.
        self.begun = self._ended = 0
        # Set, and replaced, whenever one ends.
        self.exchanged = trio.Event()
        self._spending = spending
        self._log = log
        self._schedule = Schedule(pause_seconds=0.2, idle_seconds=1)
        self._name = secrets.token_hex(8)
        self._batch = Batch()
        self._dropped = 0
        self._is_urgent = False
        self._daemons = 1
        self._read_at = -math.inf
        # What the other daemons cannot know of yet.
        self._unreported: list[Reservation] = []
        # By a cap's client: how many exchanges had begun when a turn was admitted near it.
        self._last_admitted: dict[str | None, int] = {}
        self._last_reservation: LRUCache[str | None, Reservation] = LRUCache(_MAX_CLIENTS)
        self._limiter = trio.CapacityLimiter(1)

    @property
    def waiting_calls(self) -> int:
        return self.writer.spool.calls + (self.writer.calls_in_memory if self.failure else 0)

    @property
    def failure(self) -> str | None:
        return self.writer.failure

    @property
    def spool_problems(self) -> list[str]:
        dropped = f"{self._dropped} calls went unrecorded" if self._dropped else None
        return list(filter(None, (self.writer.disk_failure, self.writer.spool.problem, dropped)))

    def write(self, row: LedgerRow) -> None:
        if self.writer.disk_failure and self.writer.calls_in_memory >= MAX_WAITING_ROWS:
            self._dropped += 1
        else:
            self._batch.rows.append(row)
            cost = row.cost_usd or 0
            self._unreported.append(Reservation(row.client, cost, cost))
            self._schedule.run_after_pause()

    def write_refusal(self, row: RefusalRow) -> None:
        self._batch.refusals.append(row)
        self._schedule.run_after_pause()

    def set_project(self, project: SessionProject) -> None:
        self._batch.projects.append(project)
        self._schedule.run_after_pause()

    def add_reservation(self, reservation: Reservation) -> None:
        self._last_reservation[reservation.client] = reservation
        self._unreported.append(reservation)
        self._schedule.run_after_pause()

    def admit(self, caps: Iterable[CapState], client: str | None, begun: int) -> bool:
        """False if the turn must wait for an exchange. `begun` is their count at its arrival.

        Far from a cap it need not. Near one, a daemon admits one turn for each exchange, so
        that the others never miss more than one of its turns. Reserve its cost next.
        """
        if self.failure:
            return True
        has_waited = self._ended > begun
        near = {cap.client for cap in caps if self._is_near(cap, client, has_waited=has_waited)}
        if any(self._ended <= max(begun, self._last_admitted.get(each, 0)) for each in near):
            return False
        self._last_admitted |= dict.fromkeys(near, self.begun)
        return True

    async def catch_up(self) -> bool:
        """Returns whether an exchange has ended in time."""
        self._is_urgent = True
        self._schedule.run_within(0)
        with trio.move_on_after(_WAIT_SECONDS) as waiting:
            await self.exchanged.wait()
        return not waiting.cancelled_caught

    async def refresh(self) -> None:
        """Returns once an exchange that began after this call is over, or overdue."""
        begun = self.begun
        while self._ended <= begun and await self.catch_up():
            pass

    def on_cap_near(self, daemon: str) -> None:
        if daemon != self._name:
            self._schedule.run_within(0)

    async def run(self) -> None:
        while True:
            self._schedule.begin()
            # Shielded, since a batch that was taken and not sent would be lost.
            with trio.CancelScope(shield=True):
                await self._exchange()
            with self._schedule.until_due():
                await trio.sleep_forever()

    def close(self) -> None:
        self.writer.close(self._batch, self._report())

    async def _exchange(self) -> None:
        batch, self._batch = self._batch, Batch()
        report, self._is_urgent = self._report(), False
        reported = len(self._unreported)
        self.begun += 1
        retention_days = self.table.ledger.retention_days

        def exchange() -> tuple[TeamSpending | None, bool]:
            return self.writer.write(batch, report), self.writer.prune(retention_days)

        try:
            team, is_pruned = await trio.to_thread.run_sync(exchange, limiter=self._limiter)
        except Exception as bug:
            # The writer keeps the batch, and turns go on as in an outage.
            if self.failure != _AFTER_A_BUG:
                self._log.bug(bug)
            team, is_pruned, self.writer.failure = None, True, _AFTER_A_BUG
        del self._unreported[:reported]
        if team:
            self._spending.follow_team(team, map(Cost.of, self._batch.rows))
            self._daemons, self._read_at = team.daemons, trio.current_time()
        elif self.failure:
            self._spending.reserved_elsewhere = ()
        if not self.failure and (self.writer.spool.has_batches or not is_pruned):
            self._schedule.run_within(0)
        self._ended = self.begun
        self.exchanged.set()
        self.exchanged = trio.Event()

    def _report(self) -> SpendingReport | None:
        if not (budget := self.table.budget).has_cap:
            return None
        reservations = self._spending.reservations
        return SpendingReport(
            self._name, reservations, list(budget.clients), time.time(), self._is_urgent
        )

    def _is_near(self, cap: CapState, client: str | None, *, has_waited: bool) -> bool:
        # A cap that is already spent stays so, whatever the other daemons report.
        if cap.action == "warn" or cap.spent >= cap.usd:
            return False
        last = self._last_reservation.get(client)
        if not has_waited and (not last or trio.current_time() > self._read_at + _STALE_SECONDS):
            return True
        own = filter(None, (last, *self._unreported))
        used = sum(each.against(cap.action) for each in own if cap.client in (None, each.client))
        return used * self._daemons * _SHARE_MARGIN >= cap.left
