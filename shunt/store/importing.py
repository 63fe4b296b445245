"""Importing an export or a ledger into either store, in one transaction."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from shunt.config import paths
from shunt.config.server import LedgerSection
from shunt.failure import Failure, StoreError
from shunt.store import database, schema
from shunt.store.import_files import TABLES, TableRow, columns_of, read_rows
from shunt.store.import_staging import StagedRows
from shunt.store.schema import LedgerRow
from shunt.store.stores import Store
from shunt.store.writer import storable

_PROGRESS_ROWS = 5000
_RETRY_SECONDS = 0.1

# Called with a line of text about the step under way.
Progress = Callable[[str], None]


class Imported(NamedTuple):
    calls: int
    refusals: int
    # The file's calls that the store had already.
    duplicates: int
    # Those of the new calls that are older than `retention_days`.
    expired: int


class ImportTarget(Protocol):
    """A store, within a transaction that keeps other imports waiting."""

    def find(self, table: str, milliseconds: list[int]) -> Iterator[tuple[int, TableRow]]:
        """For each millisecond of Unix time, the rows that are within one of it."""

    def append(self, table: str, rows: Iterable[TableRow]) -> None:
        """Call it once for each of `TABLES`."""


def import_file(
    path: Path, store: Store, settings: LedgerSection, client: str | None, progress: Progress
) -> Imported:
    """Rows that have no client are filed under `client`. Raises `Failure` or `OSError`."""
    try:
        with closing(StagedRows()) as staged:
            # The whole file is checked before anything is locked.
            for row in _counted(read_rows(path), "Reading row {:,}", progress):
                own = storable(row)
                staged.add(_as_stored(own, settings, client), own.client)
            total = staged.count("calls")
            with _importing(store, progress) as target:
                for table in TABLES:
                    _add_new_rows(staged, table, target, progress)
                progress("Committing")
            days, calls = settings.retention_days, staged.count("calls")
            expired = staged.count("calls", before=time.time() - days * 86400) if days else 0
            return Imported(calls, staged.count("refusals"), total - calls, expired)
    except sqlite3.Error as error:
        fix = "TMPDIR names its folder"
        raise Failure(f"cannot use the import's temporary file: {error}; {fix}") from None


def _as_stored(row: TableRow, settings: LedgerSection, client: str | None) -> TableRow:
    if isinstance(row, LedgerRow) and not settings.record_projects:
        row = row._replace(project=None, branch=None)
    return row._replace(client=client) if client and not row.client else row


def _add_new_rows(staged: StagedRows, table: str, target: ImportTarget, progress: Progress) -> None:
    total, done = staged.count(table), 0
    for compared in staged.remove_stored(table, target.find):
        done += compared
        progress(f"Comparing row {done:,} of {total:,}")
    template = f"Adding row {{:,}} of {staged.count(table):,}"
    target.append(table, _counted(staged.rows(table), template, progress))


def _counted(rows: Iterable[TableRow], template: str, progress: Progress) -> Iterator[TableRow]:
    for number, row in enumerate(rows, 1):
        if number % _PROGRESS_ROWS == 0:
            progress(template.format(number))
        yield row


def _importing(store: Store, progress: Progress) -> AbstractContextManager[ImportTarget]:
    progress("Waiting for the store")
    if not store.url:
        return _importing_locally(paths.ledger_file())
    from shunt.store.postgres.importing import importing

    return importing(store.postgres)


class _SqliteTarget:
    def __init__(self, ledger: sqlite3.Connection) -> None:
        self._ledger = ledger

    def find(self, table: str, milliseconds: list[int]) -> Iterator[tuple[int, TableRow]]:
        query = (
            f"SELECT value, {columns_of(table)} FROM json_each(?) CROSS JOIN {table} "
            "ON time BETWEEN (value - 1) / 1000.0 AND (value + 1) / 1000.0"
        )
        for millisecond, *values in self._ledger.execute(query, (json.dumps(milliseconds),)):
            yield millisecond, TABLES[table]._make(values)

    def append(self, table: str, rows: Iterable[TableRow]) -> None:
        self._ledger.executemany(schema.INSERT if table == "calls" else schema.INSERT_REFUSAL, rows)


@contextmanager
def _importing_locally(path: Path) -> Iterator[ImportTarget]:
    try:
        with closing(_locked_ledger(path)) as ledger, ledger:
            yield _SqliteTarget(ledger)
    except sqlite3.Error as error:
        raise StoreError(f"cannot write the ledger {path}: {error}") from None


def _locked_ledger(path: Path) -> sqlite3.Connection:
    """Waits for as long as another import takes, but in short steps, so that Ctrl-C works."""
    while True:
        ledger = None
        try:
            ledger = database.open_to_write(path)
            # Otherwise each row's triggers write a journal file, which takes a third of the time.
            ledger.execute("PRAGMA temp_store = MEMORY")
            ledger.execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            if ledger:
                ledger.close()
            if not database.is_locked(error):
                raise
            time.sleep(_RETRY_SECONDS)
        else:
            return ledger
