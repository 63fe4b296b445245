"""How much of each spending cap is used, and when it will run out."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from shunt.config.server import Budget
from shunt.quota import Window
from shunt.store import totals
from shunt.store.ledger import Ledger
from shunt.store.totals import LedgerTotals

# The first minutes of a day say little of its pace.
_MIN_PACE_SECONDS = 3600


class CapUse(NamedTuple):
    # None for the cap on everyone.
    client: str | None
    spent_usd: float
    cap_usd: float
    action: str
    # Named "daily" or "monthly". Its pace is the average since it began.
    window: Window


def caps_in_use(ledger: Ledger, budget: Budget, now: float) -> Iterator[CapUse]:
    """With a ledger that is confined to one client, only that client's caps."""
    today = datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0)
    month = today.replace(day=1)
    for name, first, after in (
        ("daily", today, today + timedelta(days=1)),
        ("monthly", month, (month + timedelta(days=31)).replace(day=1)),
    ):
        began, resets = first.timestamp(), after.timestamp()
        capped = [
            (client, caps.action, cap)
            for client, caps in ((None, budget), *budget.clients.items())
            if (cap := getattr(caps, f"{name}_usd")) is not None
            if ledger.client in (None, client)
        ]
        clients = totals.grouped(ledger, "client", began) if capped else {}
        for client, action, cap in capped:
            own = LedgerTotals.sum(sums for key, sums in clients.items() if client in (None, key))
            spent = own.paid_usd if budget.count == "paid" else own.priced_cost_usd
            used = spent / cap if cap else 1
            end = now + (1 - used) / used * max(now - began, _MIN_PACE_SECONDS) if used else resets
            window = Window(name, used, resets, end if end < resets else None, spent=used >= 1)
            yield CapUse(client, spent, cap, action, window)
