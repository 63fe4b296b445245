"""Pricing each upstream call, and passing finished turns to all that keep records of them."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import trio

from shunt.catalog.cache import HistoryFingerprint, requested_lifetime
from shunt.catalog.prices import on_another_model
from shunt.config import paths
from shunt.config.table import Route, RouteTable
from shunt.daemon.budget import BudgetGuard
from shunt.daemon.estimates import Estimator
from shunt.daemon.events import PricedCall, TurnFinished
from shunt.daemon.live_status import Excerpts
from shunt.daemon.log import Log
from shunt.daemon.metrics import Metrics
from shunt.routing.core import RoutingCore
from shunt.routing.decision import RoutedTurn
from shunt.routing.session import SessionStore
from shunt.routing.transitions import CallCost, ServedCall, record_usage
from shunt.store.caps import Spending
from shunt.store.schema import LedgerRow, RefusalRow, SessionProject, SpanType, token_columns
from shunt.store.writer import LedgerWriter
from shunt.upstream.call import Attempt
from shunt.wire import jsonio
from shunt.wire.usage import Usage

if TYPE_CHECKING:
    from shunt.daemon.shared_ledger import SharedLedger


class Accounting:
    def __init__(
        self,
        sessions: SessionStore,
        spending: Spending,
        shared_ledger: "SharedLedger | None",
        log: Log,
    ) -> None:
        self.metrics = Metrics()
        self.excerpts = Excerpts()
        self._estimator = Estimator()
        self.budget = BudgetGuard(spending, self._estimator, shared_ledger, log)
        self._shared_ledger = shared_ledger
        # The local one. None until a config enables the ledger.
        self.ledger: LedgerWriter | None = None
        # Its own limit, so that reads from a slow disk cannot take the threads that DNS needs.
        self.ledger_readers = trio.CapacityLimiter(2)
        self.listeners: list[Callable[[TurnFinished], None]] = [
            self._update_session,
            lambda finished: self.record_costs(finished.unrecorded),
            self.metrics.record_turn,
            self.excerpts.record_turn,
            self._write_log,
        ]
        self._sessions = sessions
        self._log = log
        self._ledger_enabled = False

    async def configure(self, table: RouteTable) -> None:
        self._ledger_enabled = table.ledger.enabled
        if self._shared_ledger:
            self._shared_ledger.table = table
        elif self.ledger:
            self.ledger.retention_days = table.ledger.retention_days
        elif self._ledger_enabled:
            load = partial(self.budget.spending.load, now=time.time())
            self.ledger = LedgerWriter(paths.ledger_file(), table.ledger.retention_days, load)
        if table.budget.has_cap:
            await self.wait_for_ledger()
        self.metrics.learn_ids(table)

    async def wait_for_ledger(self) -> None:
        """Returns once earlier spending has been read from it, or that has failed."""
        if self._shared_ledger:
            await self._shared_ledger.refresh()
        elif self.ledger:
            await trio.to_thread.run_sync(self.ledger.tried.wait)

    def close(self) -> None:
        if self.ledger:
            self.ledger.close()

    @property
    def ledger_error(self) -> str | None:
        return self.ledger.problem if self.ledger and self._ledger_enabled else None

    @property
    def _writer(self) -> "LedgerWriter | SharedLedger | None":
        return (self._shared_ledger or self.ledger) if self._ledger_enabled else None

    def record_turn(self, finished: TurnFinished) -> None:
        for listener in self.listeners:
            listener(finished)

    def record_costs(self, calls: Sequence[PricedCall]) -> None:
        """Enter the calls in the ledger, and count them against the caps."""
        rows = [call.row for call in calls]
        if writer := self._writer:
            for row in rows:
                writer.write(row)
        self.budget.record_calls(rows)

    def record_refusal(self, row: RefusalRow) -> None:
        if writer := self._writer:
            writer.write_refusal(row)

    def record_project(self, project: SessionProject) -> None:
        if writer := self._writer:
            writer.set_project(project)

    def price_call(
        self,
        core: RoutingCore,
        routed: RoutedTurn,
        client: str | None,
        attempt: Attempt,
        span_type: SpanType,
    ) -> PricedCall:
        turn, decision, judge = routed.turn, routed.decision, span_type == "router.judge"
        usage = self._estimator.usage_of(attempt, None if judge else turn)
        cost = core.table.cost(usage, attempt.route.price(turn.time, attempt.step), turn.time)
        as_decided = not judge and routed.route is not None and attempt.route.id == routed.route.id
        served = None
        # Without a router, its own calls would not have been made.
        baseline: float | None = 0
        cheap_tier: float | None = 0
        if span_type not in ("router.judge", "router.discarded"):
            if as_decided and attempt.outcome != "failed":
                served = ServedCall(usage)
                # Only a router's cache model reads it.
                if routed.state_ref:
                    history = attempt.call.inbound.request.history
                    served = ServedCall(usage, history.summary(HistoryFingerprint))
            cost_on = partial(_cost_alone, core, routed, attempt, usage, cost, served)
            baseline = cost_on(routed.baseline)
            cheap_tier = 0 if usage.is_empty and not attempt.is_billed else cost_on(routed.cheapest)
        row = LedgerRow(
            time=turn.time,
            session=turn.session,
            agent=turn.agent,
            client=client,
            span_type=span_type,
            kind=routed.kind,
            model=turn.model[:200],
            target=attempt.route.id[:200],
            upstream=attempt.step.upstream.name,
            tier=routed.tier_class if as_decided else None,
            tier_name=decision.tier if as_decided else None,
            source=None if judge else decision.source,
            flip=decision.flip and span_type == "turn" and attempt.accepted,
            signals=jsonio.encode(decision.signals).decode() if decision.signals else None,
            reason=None if judge else decision.reason,
            status=attempt.final_status,
            **token_columns(usage),
            cost_usd=cost,
            baseline_usd=baseline,
            first_byte_ms=attempt.answered and (attempt.answered - attempt.started) * 1000,
            total_ms=((attempt.ended or trio.current_time()) - attempt.started) * 1000,
            outcome=attempt.outcome,
            estimated=usage.estimated,
            speed=usage.speed,
            service_tier=usage.service_tier,
            inference_geo=usage.inference_geo,
            web_searches=usage.web_searches,
            cheap_tier_usd=cheap_tier,
            billing=attempt.billing.value,
            off_plan=attempt.off_plan,
            effort=attempt.effort and attempt.effort[:20],
        )
        return PricedCall(attempt, row, served)

    def _update_session(self, finished: TurnFinished) -> None:
        if finished.routed:
            costs = [_cost_of(call) for call in finished.calls]
            record_usage(self._sessions, finished.routed, finished.served, costs)

    def _write_log(self, finished: TurnFinished) -> None:
        for attempt in (call.attempt for call in finished.calls):
            if attempt.problem:
                self._log.line(attempt.problem)
            if attempt.dropped:
                upstream = attempt.step.upstream.name
                self._log.line(f"dropped for {upstream}: {', '.join(attempt.dropped)}")
        turn, routed = finished.turn, finished.routed if finished.decided else None
        target, source = (routed.decision.target, routed.decision.source) if routed else ("", "")
        paid = [f" billing={call.row.billing}" for call in finished.calls if call.row.off_plan]
        self._log.line(
            f"{turn.model[:100]} -> {(target or '-')[:100]} {source or '-'} {finished.status} "
            f"{finished.seconds:.2f}s session={turn.session or '-'}{''.join(paid)}"
        )


def _cost_alone(
    core: RoutingCore,
    routed: RoutedTurn,
    attempt: Attempt,
    billed: Usage,
    cost: float | None,
    served: ServedCall | None,
    alone: Route | None,
) -> float | None:
    """What a call that was `billed` at this `cost` would have cost with one model `alone`."""
    table, now = core.table, routed.turn.time
    usage = core.baseline_usage(routed, served, alone) if served else billed
    if usage.is_empty or not alone or alone.id == attempt.route.id:
        if usage is billed:
            return cost
        return table.cost(usage, attempt.route.price(now, attempt.step), now)
    # The client has to make this call again, so it replaced no call to that model.
    if not served or attempt.outcome == "broken":
        return 0
    price = alone.price(now)
    return table.cost(on_another_model(usage, price), price, now)


def _cost_of(call: PricedCall) -> CallCost:
    row, expires = call.row, None
    if row.span_type == "turn" and row.cached_tokens:
        lifetime = call.attempt.route.cache.lifetime
        expires = row.time + (lifetime or requested_lifetime(row.cache_write_1h_tokens))
    return CallCost(row.cost_usd, row.baseline_usd, expires, row.cheap_tier_usd)
