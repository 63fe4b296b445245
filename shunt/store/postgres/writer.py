"""Writing batches of calls to PostgreSQL exactly once, through the spool if it is down."""

import time
from collections import deque
from collections.abc import Iterable, Sequence

from shunt.failure import StoreError, described
from shunt.store import schema
from shunt.store.caps import Cost, TeamSpending
from shunt.store.postgres import locks, sessions, spending
from shunt.store.postgres.database import Connection, Database
from shunt.store.postgres.spending import SpendingReport
from shunt.store.spool import Batch, Spool
from shunt.store.writer import PRUNE_ROWS, storable

_ANSWER_SECONDS = 5
# Few enough that new calls and the caps never wait long behind those of an outage.
_SPOOLED_BATCHES = 50
_PRUNE_EVERY_SECONDS = 600


class BatchWriter:
    """A batch's id is recorded with its rows, in case the answer to the commit is lost."""

    def __init__(self, database: Database, spool: Spool) -> None:
        self.spool = spool
        self.failure: str | None = None
        self.disk_failure: str | None = None
        self._database = database
        # Those that neither the database nor the spool has.
        self._in_memory: deque[Batch] = deque()
        # The ids of written batches that no one can send again.
        self._confirmed: list[str] = []
        self._pruned: tuple[int | None, float] | None = None

    @property
    def calls_in_memory(self) -> int:
        return sum(len(batch.rows) for batch in self._in_memory.copy())

    def write(self, batch: Batch, report: SpendingReport | None) -> TeamSpending | None:
        """Returns the team's spending if it was asked for, and includes every batch so far."""
        self._keep(batch)
        try:
            if self.failure:
                # The attempt may take seconds, in which a crash would lose them.
                self._move_to_spool()
            team = self._send(report)
        except StoreError as error:
            self.failure = str(error)
            self._move_to_spool()
            return None
        self.failure = self.disk_failure = None
        return None if self.spool.has_batches else team

    def close(self, last: Batch, report: SpendingReport | None) -> None:
        """A server that is known to be down is not waited for."""
        if self.failure:
            self._keep(last)
            self._move_to_spool()
        elif last or report:
            self.write(last, report)

    def prune(self, retention_days: int | None) -> bool:
        """Delete some of what has expired. Returns whether nothing is left to delete."""
        now = time.time()
        if self.failure or self._pruned == (due := (retention_days, now // _PRUNE_EVERY_SECONDS)):
            return True
        try:
            with self._database.transaction(_ANSWER_SECONDS) as connection:
                if retention_days and not _prune_calls(connection, now - retention_days * 86400):
                    return False
            with self._database.transaction(_ANSWER_SECONDS) as connection:
                spending.forget_silent_daemons(connection)
                sessions.forget_expired(connection, now)
        except StoreError:
            # The next write shows whether the server is down.
            pass
        self._pruned = due
        return True

    def _keep(self, batch: Batch) -> None:
        if batch:
            batch.rows = list(map(storable, batch.rows))
            batch.refusals = list(map(storable, batch.refusals))
            batch.projects = list(map(storable, batch.projects))
            self._in_memory.append(batch)

    def _send(self, report: SpendingReport | None) -> TeamSpending | None:
        with self._database.transaction(_ANSWER_SECONDS) as connection:
            spooled = self.spool.oldest(_SPOOLED_BATCHES)
            batches = [*spooled.values(), *self._in_memory]
            if batches or report:
                # Daemons could otherwise deadlock on the totals, or miss each other's reservations.
                connection.execute(locks.WRITING_CALLS)
            if batches:
                _insert(connection, _not_yet_written(connection, batches, self._confirmed))
            team = spending.exchange(connection, report) if report else None
        if batches:
            # A spooled batch's id is kept, since another process may have read the file too.
            self._confirmed = [batch.id for batch in self._in_memory]
        self._in_memory.clear()
        self.spool.remove(spooled)
        return team

    def _move_to_spool(self) -> None:
        try:
            while self._in_memory:
                self.spool.add(self._in_memory[0])
                self._in_memory.popleft()
            self.disk_failure = None
        except OSError as error:
            self.disk_failure = f"cannot write {described(error)}"


def copy(connection: Connection, table: str, rows: Iterable[Sequence[object]]) -> None:
    """`table` may name its columns."""
    with connection.cursor().copy(f"COPY {table} FROM STDIN") as sink:
        for row in rows:
            # The flags are integer columns, as in SQLite.
            sink.write_row([int(value) if isinstance(value, bool) else value for value in row])


def _not_yet_written(
    connection: Connection, batches: Sequence[Batch], confirmed: list[str]
) -> list[Batch]:
    by_id = {batch.id: batch for batch in batches}
    new = connection.execute(
        "WITH forgotten AS (DELETE FROM written_batches WHERE id = ANY(%s)) "
        "INSERT INTO written_batches SELECT unnest(%s::text[]) ON CONFLICT DO NOTHING RETURNING id",
        (confirmed, list(by_id)),
    )
    return [by_id[written] for (written,) in new]


def _insert(connection: Connection, batches: Sequence[Batch]) -> None:
    if rows := [row for batch in batches for row in batch.rows]:
        copy(connection, f"calls ({schema.COLUMNS})", rows)
    if refusals := [row for batch in batches for row in batch.refusals]:
        copy(connection, f"refusals ({', '.join(schema.RefusalRow._fields)})", refusals)
    for project in (project for batch in batches for project in batch.projects):
        connection.execute(schema.SET_PROJECT.replace("?", "%s"), project)
    spending.add(connection, map(Cost.of, rows))


def _prune_calls(connection: Connection, oldest: float) -> bool:
    connection.execute(locks.WRITING_CALLS)
    expired = "SELECT rowid FROM calls WHERE time < %s ORDER BY time LIMIT %s"
    deleted = connection.execute(
        f"DELETE FROM calls WHERE rowid = ANY(ARRAY({expired}))", (oldest, PRUNE_ROWS)
    )
    if deleted.rowcount == PRUNE_ROWS:
        return False
    connection.execute(
        "DELETE FROM totals WHERE dimension = ANY(%s) AND slot < %s AND calls = 0",
        (list(schema.SLOT_SECONDS), int(oldest) + 1),
    )
    connection.execute("DELETE FROM refusals WHERE time < %s", (oldest,))
    return True
