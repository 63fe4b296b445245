"""Importing rows into PostgreSQL."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from shunt.labels import Billing
from shunt.store.caps import Cost
from shunt.store.import_files import TABLES, TableRow, columns_of
from shunt.store.postgres import locks, spending
from shunt.store.postgres.database import Connection, Database
from shunt.store.postgres.writer import copy

# Every time zone's midnight falls on a quarter hour.
_COSTS = (
    "SELECT floor(time / 900) * 900, client, sum(cost_usd), "
    f"billing IS DISTINCT FROM '{Billing.SUBSCRIPTION}' "
    "FROM new_calls WHERE cost_usd > 0 GROUP BY 1, 2, 4"
)


class PostgresTarget:
    """An `ImportTarget`. Rows gather in temporary tables, so that `insert` locks only briefly."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def find(self, table: str, milliseconds: list[int]) -> Iterator[tuple[int, TableRow]]:
        # With OFFSET, each millisecond is one look-up in the index, whatever the planner expects.
        query = (
            "SELECT * FROM unnest(%s::bigint[]) AS millisecond, "
            f"LATERAL (SELECT {columns_of(table)} FROM {table} WHERE time BETWEEN "
            "(millisecond - 1)::float8 / 1000 AND (millisecond + 1)::float8 / 1000 OFFSET 0) near"
        )
        for millisecond, *values in self._connection.execute(query, (milliseconds,)):
            yield millisecond, TABLES[table]._make(values)

    def append(self, table: str, rows: Iterable[TableRow]) -> None:
        self._connection.execute(
            f"CREATE TEMP TABLE new_{table} ON COMMIT DROP AS "
            f"SELECT 0::bigint AS position, {columns_of(table)} FROM {table} WITH NO DATA"
        )
        copy(self._connection, f"new_{table}", ((at, *row) for at, row in enumerate(rows)))

    def insert(self) -> None:
        self._connection.execute(locks.WRITING_CALLS)
        for table in TABLES:
            columns = columns_of(table)
            new = f"SELECT {columns} FROM new_{table} ORDER BY position"
            self._connection.execute(f"INSERT INTO {table} ({columns}) {new}")
        spending.add(self._connection, map(Cost._make, self._connection.execute(_COSTS)))


@contextmanager
def importing(database: Database) -> Iterator[PostgresTarget]:
    with database.transaction(None) as connection:
        # A second import must see the first one's rows.
        connection.execute(locks.IMPORTING)
        yield (target := PostgresTarget(connection))
        target.insert()
