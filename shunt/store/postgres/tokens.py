"""The team's client tokens in PostgreSQL."""

from shunt.store.postgres.database import Database
from shunt.store.tokens import StoredToken

_ANSWER_SECONDS = 5


class PostgresTokens:
    """A `TokenStore`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self) -> list[StoredToken]:
        with self._database.transaction(_ANSWER_SECONDS) as connection:
            rows = connection.execute("SELECT name, digest, admin, created FROM tokens")
            return sorted(map(StoredToken._make, rows))

    def add(self, token: StoredToken) -> bool:
        insert = "INSERT INTO tokens VALUES (%s, %s, %s, %s) ON CONFLICT (name) DO NOTHING"
        with self._database.transaction(_ANSWER_SECONDS) as connection:
            return bool(connection.execute(insert, token).rowcount)

    def remove(self, name: str) -> bool:
        with self._database.transaction(_ANSWER_SECONDS) as connection:
            return bool(connection.execute("DELETE FROM tokens WHERE name = %s", (name,)).rowcount)
