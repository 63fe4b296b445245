"""Cheaper SQLite files for a daemon in a thread. Making them is half of its start and stop."""

import sqlite3
from contextlib import closing

from shunt.store.database import connect_to_write
from shunt.store.migrations import migrate

with closing(sqlite3.connect(":memory:")) as _first:
    migrate(_first)
    _IMAGE = _first.serialize()


def migrate_by_copying(ledger):
    """Leaves what `migrate` would. A file with anything in it is really migrated."""
    if ledger.execute("PRAGMA schema_version").fetchone() == (0,):
        with closing(sqlite3.connect(":memory:")) as empty:
            empty.deserialize(_IMAGE)
            empty.backup(ledger)
    migrate(ledger)


def connect_unsynced(path, check_version, prepare):
    """Never waits for the disk, which only a power cut would show."""

    def unsynced(step):
        def run(file):
            file.execute("PRAGMA synchronous = OFF")
            step(file)

        return run

    return connect_to_write(path, unsynced(check_version), unsynced(prepare))
