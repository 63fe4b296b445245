"""The rows of a file on their way into a store, less those that the store has already.

A row has no id. So each stored row cancels one equal row of the file, and the rest are new.
"""

import hashlib
import math
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import msgspec

from shunt.csv_table import safe_cell
from shunt.store.import_files import TABLES, TableRow
from shunt.store.schema import LedgerRow, RefusalRow

_LOOKUP_SIZE = 5000

# Given a table and some milliseconds of Unix time, gives each row near one, with that millisecond.
FindStored = Callable[[str, list[int]], Iterable[tuple[int, TableRow]]]


class StagedRows:
    """They are in a temporary file, so a large import takes little memory."""

    def __init__(self) -> None:
        self._file = sqlite3.connect("")
        self._file.execute("PRAGMA journal_mode = OFF")
        for table in TABLES:
            self._file.execute(f"CREATE TABLE {table} (millisecond, identity, client, row)")
            self._file.execute(f"CREATE INDEX {table}_by_time ON {table} (millisecond, identity)")

    def close(self) -> None:
        self._file.close()

    def add(self, row: TableRow, client: str | None) -> None:
        """`client` is the one that the file gives, which may differ from the one to be stored."""
        table = "calls" if isinstance(row, LedgerRow) else "refusals"
        self._file.execute(
            f"INSERT INTO {table} VALUES (?, ?, ?, ?)",
            (_millisecond(row), _identity(row), _as_in_csv(client), msgspec.msgpack.encode(row)),
        )

    def count(self, table: str, before: float = math.inf) -> int:
        query = f"SELECT count(*) FROM {table} WHERE millisecond < ?"
        return int(self._file.execute(query, (before * 1000,)).fetchone()[0])

    def rows(self, table: str) -> Iterator[TableRow]:
        """In the file's order, since the last of a turn's calls is the one that served it."""
        for (packed,) in self._file.execute(f"SELECT row FROM {table} ORDER BY rowid"):
            yield TABLES[table]._make(msgspec.msgpack.decode(packed))

    def remove_stored(self, table: str, find: FindStored) -> Iterator[int]:
        """As it goes, it yields how many more of the staged rows it has compared."""
        batch = (
            f"SELECT millisecond, count(*) FROM {table} WHERE millisecond > ? "
            "GROUP BY 1 ORDER BY 1 LIMIT ?"
        )
        # A row with no client may be, or have been, imported under any name.
        remove = (
            f"DELETE FROM {table} WHERE rowid = (SELECT rowid FROM {table} WHERE millisecond = ? "
            "AND identity = ? AND ifnull(client = ?, true) LIMIT 1)"
        )
        last = -1
        while counts := dict(self._file.execute(batch, (last, _LOOKUP_SIZE))):
            self._file.executemany(
                remove,
                (
                    (millisecond, _identity(row), _as_in_csv(row.client))
                    for millisecond, row in find(table, list(counts))
                    if _millisecond(row) == millisecond
                ),
            )
            last = max(counts)
            yield sum(counts.values())


def _millisecond(row: TableRow) -> int:
    """As an export has it: rounded to a microsecond, and then cut."""
    fraction, seconds = math.modf(row.time)
    return int(seconds) * 1000 + round(fraction * 1e6) // 1000


def _identity(row: TableRow) -> bytes:
    """A hash of what a row has in every format, and keeps through an export and a spreadsheet."""
    text: tuple[str | None, ...]
    numbers: tuple[float | None, ...]
    if isinstance(row, RefusalRow):
        text, numbers = (row.session, row.experiment, row.arm), (bool(row.control), row.task)
    else:
        text = row.session, row.agent, row.span_type, row.kind, row.model, row.target, row.upstream
        numbers = (
            *(row.status, row.input_tokens, row.output_tokens, row.cache_read_tokens),
            *(row.cache_write_5m_tokens, row.cache_write_1h_tokens, round(row.total_ms or 0)),
            None if row.cost_usd is None else round(row.cost_usd * 1e9),
        )
    return hashlib.sha256(repr((*map(_as_in_csv, text), *numbers)).encode()).digest()[:16]


@lru_cache(maxsize=1024)
def _as_in_csv(text: str | None) -> object:
    """CSV loses control characters, and the difference between empty and null."""
    return safe_cell(text) or None
