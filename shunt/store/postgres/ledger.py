"""Reading the ledger from PostgreSQL."""

import re
from collections.abc import Iterator
from typing import Any

from shunt.store.ledger import Ledger, Row
from shunt.store.postgres import migrations
from shunt.store.postgres.database import Connection

_PARAMETER = re.compile(r":([a-z_]+)")
_STREAMED_ROWS = 500
# Inside these, each name still means the table. The query after them can reach only these.
_ONE_CLIENT = """
    WITH calls AS NOT MATERIALIZED (SELECT * FROM calls WHERE client = :only_client),
    refusals AS NOT MATERIALIZED (SELECT * FROM refusals WHERE client = :only_client),
    totals AS NOT MATERIALIZED (SELECT * FROM totals WHERE false)
"""


class PostgresLedger(Ledger):
    def __init__(self, connection: Connection, client: str | None) -> None:
        super().__init__(client, migrations.SLOT_SECONDS)
        self._connection = connection

    def execute(self, query: str, /, **values: object) -> Iterator[Row]:
        return iter(self._connection.execute(*self._translated(query, values)).fetchall())

    def stream(self, query: str, /, **values: object) -> Iterator[Row]:
        # Numbers as text would make the fetch a quarter slower.
        with self._connection.cursor("streamed", binary=True) as cursor:
            cursor.itersize = _STREAMED_ROWS
            yield from cursor.execute(*self._translated(query, values))

    slot_of = staticmethod(migrations.slot_of)

    @staticmethod
    def is_among(column: str, parameter: str) -> str:
        return f"{column} IN (SELECT json_array_elements_text(CAST(:{parameter} AS json)))"

    def _translated(self, query: str, values: dict[str, object]) -> tuple[str, dict[str, Any]]:
        if self.client is not None:
            before, is_nested, rest = query.lstrip().partition("WITH ")
            query = f"{_ONE_CLIENT}, {rest}" if is_nested and not before else _ONE_CLIENT + query
        # psycopg refuses a NUL, and no stored text has one.
        texts = {k: v.replace("\0", "\1") for k, v in values.items() if isinstance(v, str)}
        return _PARAMETER.sub(r"%(\1)s", query), values | texts | {"only_client": self.client}
