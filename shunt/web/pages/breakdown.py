"""Spending by one column of the ledger, as several pages show it."""

from collections.abc import Mapping
from typing import NamedTuple

from shunt.store.totals import LedgerTotals


class Breakdown(NamedTuple):
    # The costliest first.
    rows: list[tuple[str | None, LedgerTotals]]
    # How many further groups there are, and their sum.
    more: int
    rest: LedgerTotals
    total: LedgerTotals

    @classmethod
    def of(cls, groups: Mapping[str | None, LedgerTotals], limit: int) -> "Breakdown":
        rows = list(groups.items())
        rest = LedgerTotals.sum(sums for _, sums in rows[limit:])
        return cls(rows[:limit], len(rows[limit:]), rest, LedgerTotals.sum(groups.values()))
