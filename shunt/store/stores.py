"""The store that a config names: SQLite files in the state folder, or a team's PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from shunt.config import paths
from shunt.config.extra import missing_postgres
from shunt.failure import StoreError
from shunt.store import database
from shunt.store.ledger import Ledger

if TYPE_CHECKING:
    from shunt.store.postgres.database import Database
    from shunt.store.tokens import TokenStore


class Store:
    def __init__(self, url: str | None = None) -> None:
        """Without a `url`, it is the local one. Raises `StoreError` if an extra is missing."""
        if url and (missing := missing_postgres()):
            raise StoreError(missing)
        self.url = url

    @cached_property
    def postgres(self) -> "Database":
        """Only for a store with a `url`."""
        from shunt.store.postgres.database import Database

        return Database(self.url or "")

    @contextmanager
    def reading(
        self, client: str | None = None, *, seconds: float | None = None
    ) -> Iterator[Ledger]:
        """With a `client`, only its rows. `seconds` limits the wait. Raises `StoreError`."""
        if self.url:
            from shunt.store.postgres.ledger import PostgresLedger

            with self.postgres.transaction(seconds, read_only=True) as connection:
                yield PostgresLedger(connection, client)
            return
        path = paths.ledger_file()
        try:
            with closing(database.open_to_read(path, client, seconds)) as ledger:
                yield ledger
        except sqlite3.Error as error:
            fix = "; move it away, and shunt starts a new one" if database.is_damage(error) else ""
            raise StoreError(f"cannot read the ledger {path}: {error}{fix}") from None

    @property
    def tokens(self) -> "TokenStore":
        if self.url:
            from shunt.store.postgres.tokens import PostgresTokens

            return PostgresTokens(self.postgres)
        from shunt.store.tokens import TokenFile

        return TokenFile(paths.tokens_file())

    def close(self) -> None:
        if "postgres" in vars(self):
            self.postgres.close()
