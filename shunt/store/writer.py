"""Appending rows to the ledger, and deleting those past their retention."""

import math
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from shunt.store import database, schema
from shunt.store.background import BackgroundWriter
from shunt.store.ledger import Ledger
from shunt.store.schema import LedgerRow, RefusalRow, SessionProject

MAX_WAITING_ROWS = 20_000
MAX_TEXT_LENGTH = 1000
# Beyond any real count, and small enough that no sum overflows.
_MAX_COUNT = 2**32
_PRUNE_EVERY_SECONDS = 3600
# Few enough that new rows never wait long behind a deletion.
PRUNE_ROWS = 2000

_Row = TypeVar("_Row", bound=tuple[Any, ...])


class LedgerWriter(BackgroundWriter):
    title = "the ledger"
    gather_seconds = 0.02

    def __init__(
        self,
        path: Path,
        retention_days: int | None,
        read_first: Callable[[Ledger], None] | None = None,
    ) -> None:
        """`read_first` sees the ledger once, as soon as it can be read and before any new row."""
        super().__init__(path)
        self.retention_days = retention_days
        self._read_first = read_first
        self._waiting: deque[LedgerRow] = deque()
        self._refusals: deque[RefusalRow] = deque(maxlen=MAX_WAITING_ROWS)
        self._projects: deque[SessionProject] = deque(maxlen=MAX_WAITING_ROWS)
        self._pruned: tuple[int, float] | None = None
        self._dropped = 0
        self._thread.start()

    @property
    def problem(self) -> str | None:
        dropped = f"{self._dropped} calls went unrecorded" if self._dropped else None
        return "; ".join(filter(None, (super().problem, dropped))) or None

    @property
    def unwritten(self) -> list[LedgerRow]:
        return list(self._waiting.copy())

    def write(self, row: LedgerRow) -> None:
        if len(self._waiting) >= MAX_WAITING_ROWS:
            self._dropped += 1
            return
        # Cut here, so that a huge id is not held in memory while the file cannot be written.
        self._waiting.append(row if len(row.model) <= MAX_TEXT_LENGTH else storable(row))
        self._wake.set()

    def write_refusal(self, row: RefusalRow) -> None:
        self._refusals.append(row)
        self._wake.set()

    def set_project(self, project: SessionProject) -> None:
        self._projects.append(project)
        self._wake.set()

    def _open(self) -> sqlite3.Connection:
        return database.open_to_write(self._path)

    def _has_unwritten(self) -> bool:
        return bool(self._waiting or self._refusals or self._projects)

    def _work(self) -> bool:
        if self._read_first:
            with closing(database.open_to_read(self._path, seconds=1)) as earlier:
                self._read_first(earlier)
            self._read_first = None
        ledger = self._connected()
        # Taken first, so that the rows which they are for are among those written.
        projects = self._projects.copy()
        rows, refusals = self.unwritten, self._refusals.copy()
        with ledger:
            ledger.executemany(schema.INSERT, map(storable, rows))
            ledger.executemany(schema.INSERT_REFUSAL, map(storable, refusals))
            ledger.executemany(schema.SET_PROJECT, map(storable, projects))
        for _ in rows:
            self._waiting.popleft()
        for _ in refusals:
            self._refusals.popleft()
        for _ in projects:
            self._projects.popleft()
        return self._prune(ledger)

    def _prune(self, ledger: sqlite3.Connection) -> bool:
        """Delete some expired rows. Returns whether none are left."""
        days, now = self.retention_days, time.time()
        if not days or self._pruned == (due := (days, now // _PRUNE_EVERY_SECONDS)):
            return True
        oldest = now - days * 86400
        with ledger:
            deleted = ledger.execute(
                "DELETE FROM calls WHERE rowid IN (SELECT rowid FROM calls WHERE time < ? LIMIT ?)",
                (oldest, PRUNE_ROWS),
            ).rowcount
            if deleted == PRUNE_ROWS:
                return False
            ledger.execute("DELETE FROM totals WHERE calls = 0")
            ledger.execute("DELETE FROM refusals WHERE time < ?", (oldest,))
        self._pruned = due
        return True


def storable(row: _Row) -> _Row:
    values: Iterable[Any] = map(_storable_value, row)
    return type(row)(*values)


def _storable_value(value: object) -> object:
    if isinstance(value, str):
        # PostgreSQL cannot store a NUL.
        return value[:MAX_TEXT_LENGTH].encode(errors="replace").decode().replace("\0", "\ufffd")
    if isinstance(value, int):
        return min(max(int(value), 0), _MAX_COUNT)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
