"""Prometheus metrics. Every label's value comes from the config or from shunt itself."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from shunt.config.routers.ladder import Ladder
from shunt.config.table import RouteTable
from shunt.daemon.events import TurnFinished
from shunt.routing.decision import RoutedTurn
from shunt.store.schema import LedgerRow
from shunt.wire.usage import TOKEN_KINDS

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"

_OVERHEAD_BUCKETS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1)
_FIRST_BYTE_BUCKETS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120)


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        self._known: set[str] = set()

        def counter(name: str, about: str, labels: str) -> Counter:
            return Counter(f"shunt_{name}", about, labels.split(), registry=registry)

        self._decisions = counter(
            "router_decisions", "Routed turns.", "model algorithm target source"
        )
        self._stages = counter("stage_router_decisions", "Turns by tier.", "model tier source")
        self._flips = counter("stage_router_flips", "Changes of a pin's tier.", "model from to")
        self._ladder_turns = counter(
            "ladder_decisions", "A ladder's turns.", "model tier tier_name source"
        )
        self._ladder_flips = counter("ladder_flips", "A ladder's changes of tier.", "model from to")
        self._judged = counter("router_judge_calls", "Judge calls.", "model algorithm outcome")
        self._requests = counter("requests", "Turns, by the client's status.", "model status")
        self._calls = counter("upstream_calls", "Upstream calls.", "upstream span_type status")
        self._tokens = counter("tokens", "Tokens billed.", "target span_type type")
        self._cost = counter("cost_usd", "Spend at list prices.", "target span_type")
        self._baseline = counter(
            "baseline_usd", "Estimated spend on the capable model alone: same tokens.", "model"
        )
        self._cheap_tier = counter(
            "cheap_tier_usd", "Estimated spend on the cheap tier alone: same tokens.", "model"
        )
        self._first_byte = Histogram(
            "shunt_first_byte_seconds",
            "From an upstream call to its headers.",
            ["upstream"],
            buckets=_FIRST_BYTE_BUCKETS,
            registry=registry,
        )
        self._overhead = Histogram(
            "shunt_overhead_seconds",
            "From a request's last byte to its first upstream call.",
            buckets=_OVERHEAD_BUCKETS,
            registry=registry,
        )

    def watch_store(self, is_up: Callable[[], bool], waiting_calls: Callable[[], int]) -> None:
        for name, about, value in (
            ("up", "Whether the shared store can be used.", is_up),
            ("waiting_calls", "Calls that wait here for the shared store.", waiting_calls),
        ):
            Gauge(f"shunt_store_{name}", about, registry=self._registry).set_function(value)

    def learn_ids(self, table: RouteTable) -> None:
        self._known = {*table.entries, *table.named_ids()}

    def record_turn(self, finished: TurnFinished) -> None:
        self._requests.labels(self._label(finished.turn.model), finished.status).inc()
        if finished.overhead_seconds is not None:
            self._overhead.observe(finished.overhead_seconds)
        if finished.routed and finished.decided:
            self._record_decision(finished.routed, committed=finished.committed)
        for call in finished.calls:
            self._record_call(call.row)

    def _record_decision(self, routed: RoutedTurn, *, committed: bool) -> None:
        decision, section = routed.decision, routed.section
        model, source, tier = self._label(routed.turn.model), decision.source, routed.tier_class
        if decision.judge_outcome:
            self._judged.labels(model, routed.algorithm, decision.judge_outcome).inc()
        if not source:
            return
        target = self._label(decision.target or routed.turn.model)
        self._decisions.labels(model, routed.algorithm, target, source).inc()
        if not (section and section.has_stage_metrics and tier) or routed.kind.is_auxiliary:
            return
        # A control's tiers are its own, and must not be counted among those of the id asked for.
        if routed.state_ref and routed.turn.control:
            model = self._label(routed.turn.control)
        self._stages.labels(model, tier, source).inc()
        if is_ladder := isinstance(section, Ladder):
            self._ladder_turns.labels(model, tier, decision.tier, source).inc()
        if decision.flip and committed:
            names = (routed.previous_tier, *(each.name for each in section.ordered_tiers()))
            left = next(name for name in names if name and name != decision.tier)
            if section.class_of(left) != tier:
                self._flips.labels(model, section.class_of(left), tier).inc()
            if is_ladder:
                self._ladder_flips.labels(model, left, decision.tier).inc()

    def _record_call(self, row: LedgerRow) -> None:
        target = self._label(row.target or "")
        self._calls.labels(row.upstream, row.span_type, row.status or "none").inc()
        for kind in TOKEN_KINDS:
            if count := getattr(row, f"{kind}_tokens"):
                self._tokens.labels(target, row.span_type, kind).inc(count)
        if row.cost_usd:
            self._cost.labels(target, row.span_type).inc(row.cost_usd)
        if row.baseline_usd:
            self._baseline.labels(self._label(row.model)).inc(row.baseline_usd)
        if row.cheap_tier_usd:
            self._cheap_tier.labels(self._label(row.model)).inc(row.cheap_tier_usd)
        if row.first_byte_ms is not None:
            self._first_byte.labels(row.upstream).observe(row.first_byte_ms / 1000)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def _label(self, model: str) -> str:
        return model if model in self._known else "other"
