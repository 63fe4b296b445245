"""Holding turns to the spending caps, those under way included."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import trio
from cachetools import LRUCache

from shunt.catalog.prices import on_another_model
from shunt.config.server import Budget
from shunt.config.table import Route
from shunt.daemon.estimates import Estimator
from shunt.daemon.log import Log
from shunt.daemon.request import ParsedRequest
from shunt.store.caps import Cost, ReachedCap, Reservation, Spending
from shunt.store.schema import LedgerRow
from shunt.wire.errors import ApiError

if TYPE_CHECKING:
    from shunt.daemon.shared_ledger import SharedLedger

# Most turns cost far less than they reserve, so one that ends soon may make room.
_WAIT_SECONDS = 5
_LOOK_AGAIN_SECONDS = 0.25
_MAX_COSTS = 4096
_NO_RETRY = [(b"x-should-retry", b"false")]
_RETRY_SOON = [(b"retry-after", b"5")]


class BudgetGuard:
    def __init__(
        self,
        spending: Spending,
        estimator: Estimator,
        shared_ledger: "SharedLedger | None",
        log: Log,
    ) -> None:
        self.spending = spending
        # Called with the new costs whenever calls are recorded.
        self.listeners: list[Callable[[Sequence[Cost]], None]] = []
        self._shared_ledger = shared_ledger
        self._estimator = estimator
        self._log = log
        # The day on which a cap was last logged, by client and action.
        self._warned: dict[tuple[str | None, str], str] = {}
        self._released = trio.Event()
        # By client and target.
        self._latest_cost: LRUCache[tuple[str | None, str | None], float] = LRUCache(_MAX_COSTS)
        # How many reservations are held for turns of the daemon that this one replaced.
        self._inherited = 0

    def warning(self, budget: Budget, now: float) -> str | None:
        """For `shunt status`."""
        caps = (self.exceeded(budget, client, now) for client in (None, *budget.clients))
        warnings = [next((cap.message for cap in caps if cap), None)]
        if budget.has_cap and not self.spending.loaded:
            warnings.append(
                "the spending caps leave out earlier calls until the ledger can be read"
            )
        return "; ".join(filter(None, warnings)) or None

    def exceeded(self, budget: Budget, client: str | None, now: float) -> ReachedCap | None:
        """Of the caps that spending has reached, the strictest."""
        if found := self.spending.exceeded(budget, client, now):
            self._warn(client, found)
        return found

    def must_downgrade(self, budget: Budget, client: str | None, now: float) -> bool:
        reached = self.spending.reached(budget, client, now, with_reserved=True)
        if cap := next((cap for cap in reached if cap.action == "downgrade"), None):
            self._warn(client, cap)
        return cap is not None

    async def admit(self, budget: Budget, client: str | None) -> None:
        """Raises a 429 at a `refuse` cap. Call `reserve` next, with no wait in between."""
        deadline, shared = trio.current_time() + _WAIT_SECONDS, self._shared_ledger
        begun = shared.begun if shared else 0
        while True:
            now = time.time()
            if (cap := self.exceeded(budget, client, now)) and cap.action == "refuse":
                raise ApiError(429, f"{cap.message}; do not retry", _NO_RETRY)
            caps = list(self.spending.caps(budget, client, now, with_reserved=True))
            if full := next((c for c in caps if c.action == "refuse" and c.left <= 0), None):
                await self._wait_for_room(full.as_reached(), deadline)
                begun = shared.begun if shared else 0
            elif not shared or shared.admit(caps, client, begun):
                return
            elif not await shared.catch_up() or trio.current_time() >= deadline:
                # The store is slow, so this daemon decides from its own figures.
                shared = None

    async def _wait_for_room(self, cap: ReachedCap, deadline: float) -> None:
        """Returns once a turn may have ended. Raises a 429 after the `deadline`."""
        if trio.current_time() >= deadline:
            raise ApiError(429, f"{cap.message}; try again when they end", _RETRY_SOON)
        # A turn on another daemon sets no event here when it ends.
        with trio.move_on_at(min(deadline, trio.current_time() + _LOOK_AGAIN_SECONDS)):
            await self._released.wait()

    def reserve(self, holder: object, request: ParsedRequest, targets: Iterable[str]) -> None:
        """Until `release`, count the turn at its cost on the costliest of the `targets`."""
        costs = [
            self._estimate_costs(request, request.route(target))
            for target in dict.fromkeys(targets)
        ]
        if costs:
            costliest = max(costs, key=lambda cost: cost[1])
            self.spending.reserve(
                holder, reservation := Reservation(request.caller.name, *costliest)
            )
            if self._shared_ledger:
                self._shared_ledger.add_reservation(reservation)

    def record_calls(self, rows: Sequence[LedgerRow]) -> None:
        for row in rows:
            if row.outcome == "ok" and row.span_type == "turn":
                self._latest_cost[row.client, row.target] = row.cost_usd or 0
        self._add([Cost.of(row) for row in rows])

    def follow_predecessor(self, costs: Sequence[Cost], under_way: Sequence[Reservation]) -> None:
        """Count the turns that the replaced daemon has finished, and those that it still serves."""
        for number in range(self._inherited):
            self.release(("inherited", number))
        for number, reservation in enumerate(under_way):
            self.spending.reserve(("inherited", number), reservation)
        self._inherited = len(under_way)
        self._add(costs)

    def release(self, holder: object) -> None:
        if self.spending.release(holder):
            self._released.set()
            self._released = trio.Event()

    def _add(self, costs: Sequence[Cost]) -> None:
        for cost in costs:
            self.spending.add(cost)
        for listener in self.listeners:
            listener(costs)

    def _estimate_costs(self, request: ParsedRequest, route: Route) -> list[float]:
        """The turn's likely cost and its highest, each at least that of the client's last one.

        That last cost stands for the charges that a request does not show, such as web searches.
        """
        table, turn = request.core.table, request.turn
        price = route.price(turn.time)
        # A ledger row has only the first 200 characters of an id.
        latest = self._latest_cost.get((request.caller.name, route.id[:200]), 0)
        return [
            max(table.cost(on_another_model(usage, price), price, turn.time) or 0, latest)
            for usage in self._estimator.before_sending(request.inbound.request, route, turn)
        ]

    def _warn(self, client: str | None, cap: ReachedCap) -> None:
        if self._warned.get((client, cap.action)) != (today := time.strftime("%F")):
            self._warned[client, cap.action] = today
            self._log.line(f"budget ({cap.action}): {cap.message}")
