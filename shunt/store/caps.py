"""Spending caps: running totals by local day and month, and the cap that they have reached."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from typing import Literal, NamedTuple, get_args

from shunt.config.server import Budget, CapAction, Caps
from shunt.labels import Billing
from shunt.store.ledger import Ledger
from shunt.store.schema import LedgerRow
from shunt.store.totals import local_day

_STRICTNESS = get_args(CapAction)
# This month and the last, in case the clock is set back.
_LOADED_SECONDS = 62 * 86400

# USD by month or day, client and `budget.count`. The client None stands for everyone.
SpentByPeriod = dict[tuple[str, str | None, str], float]


class ReachedCap(NamedTuple):
    action: CapAction
    message: str


class Cost(NamedTuple):
    time: float
    client: str | None
    usd: float
    # No subscription covered it.
    paid: bool = True

    @classmethod
    def of(cls, row: LedgerRow) -> "Cost":
        return cls(row.time, row.client, row.cost_usd or 0, row.billing != Billing.SUBSCRIPTION)


class Reservation(NamedTuple):
    """What a turn under way counts for against the caps."""

    client: str | None
    # Against a `downgrade` cap, since downgrading too early throws away a prompt cache.
    likely_usd: float
    # Against a `refuse` cap.
    at_most_usd: float

    def against(self, action: str) -> float:
        return self.at_most_usd if action == "refuse" else self.likely_usd


class TeamSpending(NamedTuple):
    """What a shared store knows."""

    spent: SpentByPeriod
    # Those of the other daemons.
    reservations: Sequence[Reservation]
    daemons: int


class CapState(NamedTuple):
    """One cap, and what counts against it."""

    # None for a cap on everyone.
    client: str | None
    name: Literal["daily", "monthly"]
    action: CapAction
    usd: float
    spent: float
    reserved: float

    @property
    def left(self) -> float:
        return self.usd - (self.spent + self.reserved)

    def as_reached(self) -> ReachedCap:
        table = f"budget.clients.{self.client}" if self.client else "budget"
        span = "today" if self.name == "daily" else "this month"
        under_way = f" ${self.reserved:,.2f} reserved by turns under way," if self.reserved else ""
        return ReachedCap(
            self.action,
            f"the {self.name} spending cap is reached: ${self.spent:,.2f} spent {span},{under_way} "
            f"and {table}.{self.name}_usd is {self.usd:g}",
        )


class Spending:
    """Each total is filed under its date, so nothing has to happen when the date changes."""

    def __init__(self) -> None:
        # What the ledger held when it was read; None until then.
        self._earlier: SpentByPeriod | None = None
        # What this daemon has spent on top of that.
        self._spent: SpentByPeriod = {}
        self.reserved_elsewhere: Sequence[Reservation] = ()
        # By whoever holds it.
        self._reserved: dict[object, Reservation] = {}

    @property
    def loaded(self) -> bool:
        return self._earlier is not None

    def load(self, ledger: Ledger, now: float) -> None:
        """The `ledger` must hold no row that was passed to `add`. May run on another thread."""
        earlier: SpentByPeriod = {}
        for slot, client, cost, covered in ledger.execute(
            "SELECT slot, key, known_cost, subscription_cost FROM totals "
            "WHERE dimension = 'client' AND slot > :since",
            since=now - _LOADED_SECONDS,
        ):
            _count(earlier, Cost(slot, client or None, cost - covered))
            _count(earlier, Cost(slot, client or None, covered, paid=False))
        self._earlier = earlier

    def follow_team(self, team: TeamSpending, unwritten: Iterable[Cost]) -> None:
        """The `team` has every cost that was passed to `add`, except the `unwritten`."""
        self._earlier, self._spent = team.spent, summed(unwritten)
        self.reserved_elsewhere = team.reservations

    @property
    def reservations(self) -> list[Reservation]:
        return list(self._reserved.values())

    def add(self, cost: Cost) -> None:
        if cost.usd:
            _count(self._spent, cost)

    def reserve(self, holder: object, reservation: Reservation) -> None:
        """In place of any that the holder had."""
        self._reserved[holder] = reservation

    def release(self, holder: object) -> bool:
        """Returns whether it held a reservation."""
        return self._reserved.pop(holder, None) is not None

    def exceeded(self, budget: Budget, client: str | None, now: float) -> ReachedCap | None:
        """Of the caps that apply to this client and are reached, the strictest."""
        reached = self.reached(budget, client, now)
        return max(reached, key=lambda cap: _STRICTNESS.index(cap.action), default=None)

    def reached(
        self, budget: Budget, client: str | None, now: float, *, with_reserved: bool = False
    ) -> Iterator[ReachedCap]:
        caps = self.caps(budget, client, now, with_reserved=with_reserved)
        return (cap.as_reached() for cap in caps if cap.left <= 0)

    def caps(
        self, budget: Budget, client: str | None, now: float, *, with_reserved: bool
    ) -> Iterator[CapState]:
        """Those that apply to this client."""
        yield from self._states(budget, budget.count, None, now, with_reserved)
        if client and (own := budget.clients.get(client)):
            yield from self._states(own, budget.count, client, now, with_reserved)

    def _states(
        self, caps: Caps, count: str, client: str | None, now: float, with_reserved: bool
    ) -> Iterator[CapState]:
        if caps.daily_usd is None and caps.monthly_usd is None:
            return
        held = chain(self._reserved.values(), self.reserved_elsewhere) if with_reserved else ()
        reserved = sum(one.against(caps.action) for one in held if client in (None, one.client))
        month, day = month_and_day(now)

        def spent(period: str) -> float:
            key = period, client, count
            return self._spent.get(key, 0) + (self._earlier or {}).get(key, 0)

        if caps.monthly_usd is not None:
            yield CapState(client, "monthly", caps.action, caps.monthly_usd, spent(month), reserved)
        if caps.daily_usd is not None:
            yield CapState(client, "daily", caps.action, caps.daily_usd, spent(day), reserved)


def summed(costs: Iterable[Cost]) -> SpentByPeriod:
    totals: SpentByPeriod = {}
    for cost in costs:
        _count(totals, cost)
    return totals


def month_and_day(when: float) -> tuple[str, str]:
    day = local_day(when)
    return day[:-3], day


def _count(totals: SpentByPeriod, cost: Cost) -> None:
    counts = ("all", "paid") if cost.paid else ("all",)
    for key in product(month_and_day(cost.time), {None, cost.client}, counts):
        totals[key] = totals.get(key, 0) + cost.usd
