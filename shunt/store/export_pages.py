"""The ledger's rows a page at a time, for an export over HTTP."""

from typing import NamedTuple

from shunt.store import schema
from shunt.store.ledger import Ledger
from shunt.store.schema import LedgerRow
from shunt.wire.json_type import Json

PAGE_ROWS = 1000

# Unlike an offset, a row's time and id keep their place while rows are added and expire.
_PAGE = f"""
SELECT rowid, {schema.COLUMNS} FROM calls
WHERE time >= :start AND (time > :time OR rowid > :id)
    AND span_type = coalesce(:span_type, span_type)
ORDER BY time, rowid LIMIT {PAGE_ROWS}
"""


class RowPage(NamedTuple):
    # Each `LedgerRow` by its fields. `as_json` would take longer over them than the query does.
    rows: list[Json]
    # The `after` for the next page. None on the last.
    next: list[float] | None


def page_of_rows(
    ledger: Ledger, since: float, span_type: str | None, after: tuple[float, int] | None
) -> RowPage:
    """In the order of `calls.since`."""
    time, row_id = after or (-1.0, 0)
    found = list(
        ledger.execute(_PAGE, start=max(since, time), time=time, id=row_id, span_type=span_type)
    )
    rows = [dict(zip(LedgerRow._fields, row[1:], strict=True)) for row in found]
    return RowPage(rows, [rows[-1]["time"], found[-1][0]] if len(rows) == PAGE_ROWS else None)
