"""Opening shunt's SQLite files, and setting damaged ones aside."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from shunt.store import migrations
from shunt.store.ledger import Ledger, Row

# The daemon tries again by itself, and reports the lock meanwhile.
_LOCK_WAIT_SECONDS = 1
# A command has no second try. On a busy machine, creating the ledger can lock it for seconds.
_COMMAND_WAIT_SECONDS = 10

_Step = Callable[[sqlite3.Connection], object]


class SqliteLedger(Ledger):
    def __init__(self, connection: sqlite3.Connection, client: str | None = None) -> None:
        version = migrations.version_of(connection)
        super().__init__(client, migrations.slot_seconds(version))
        migrations.view_as_current(connection, version, client)
        self.connection = connection

    def execute(self, query: str, /, **values: object) -> Iterator[Row]:
        return self.connection.execute(query, values)

    slot_of = staticmethod(migrations.slot_of)

    @staticmethod
    def is_among(column: str, parameter: str) -> str:
        # The + keeps SQLite off the column's index, which is slower once many values match.
        return f"+{column} IN (SELECT value FROM json_each(:{parameter}))"

    def close(self) -> None:
        self.connection.close()


def open_to_write(path: Path) -> sqlite3.Connection:
    """Creates or migrates the ledger if need be. Raises `OSError` or `sqlite3.Error`."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return connect_to_write(path, migrations.version_of, migrations.migrate)


def connect_to_write(path: Path, check_version: _Step, prepare: _Step) -> sqlite3.Connection:
    """`check_version` comes before any change, so that a newer shunt's file is left as it is."""
    create_private(path)
    file = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS)
    try:
        check_version(file)
        file.execute("PRAGMA journal_mode = WAL")
        file.execute("PRAGMA synchronous = NORMAL")
        prepare(file)
    except sqlite3.Error:
        file.close()
        raise
    return file


def create_private(path: Path) -> None:
    """Makes the file for its owner alone, if it is missing. SQLite's side files copy its mode."""
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)


def is_damage(error: Exception) -> bool:
    return _primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_locked(error: Exception) -> bool:
    return _primary_code(error) == sqlite3.SQLITE_BUSY


def _primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def set_aside(path: Path) -> Path:
    """Rename a damaged file, with its side files. Returns its new path."""
    aside = path.with_name(f"{path.name}.damaged-{time.time_ns()}")
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    return aside


def open_to_read(
    path: Path, client: str | None = None, seconds: float | None = None
) -> SqliteLedger:
    """Changes nothing, whatever the file's format. With no file, the ledger is empty.

    `seconds` limits the wait for a lock. Raises `OSError` or `sqlite3.Error`.
    """
    if path.exists():
        uri = f"{path.absolute().as_uri()}?mode=ro"
        file = sqlite3.connect(uri, uri=True, timeout=seconds or _COMMAND_WAIT_SECONDS)
        try:
            file.execute("PRAGMA temp_store = MEMORY")
            file.execute("BEGIN")
            if migrations.version_of(file):
                return SqliteLedger(file, client)
        except sqlite3.Error:
            file.close()
            raise
        file.close()
    empty = sqlite3.connect(":memory:")
    migrations.migrate(empty)
    return SqliteLedger(empty, client)
