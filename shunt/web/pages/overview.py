"""What was spent and saved, what is left of plans and caps, and what is failing."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from typing import NamedTuple

from markupsafe import Markup

from shunt.reports import spending
from shunt.reports.caps import caps_in_use
from shunt.store import calls, totals
from shunt.store.totals import LedgerTotals
from shunt.web import charts
from shunt.web.pages.breakdown import Breakdown
from shunt.web.rendering import render
from shunt.web.site import Evidence, Site

_MIN_BARS, _MAX_BARS = 7, 62
_MAX_MODELS = 20
_MAX_LISTED_DAYS = 400
_RECENT_SECONDS = 3600

_DayAndTier = Mapping[tuple[str, str | None], LedgerTotals]
# The places in its keys.
_DAY, _TIER = 0, 1


class Alternative(NamedTuple):
    """What the same calls cost, or would have, under one choice of models."""

    name: str
    # Its key in `stats --json`, if it has one.
    figure: str | None
    known_usd: float
    unpriced: int


def overview(site: Site, evidence: Evidence) -> Markup:
    """The `evidence` is that of the experiments which ran in the period."""
    ledger, table = site.ledger, site.table
    parts = totals.by_day_and_tier(ledger, site.since)
    models = Breakdown.of(groups := totals.grouped(ledger, "model", site.since), _MAX_MODELS)
    total, tiers = models.total, _summed(parts, _TIER)
    if site.replay:
        notes = site.replay.caveats
    else:
        assumed = table.with_assumed_price(filter(None, groups), site.now) if table else []
        notes = list(
            spending.notes(total, assumed, spending.without_payer(ledger, total, site.since))
        )
    chart, days_per_bar = _chart(site, parts) if parts else (None, 1)
    return render(
        "overview",
        site=site,
        evidence=evidence,
        total=total,
        chart=chart,
        days_per_bar=days_per_bar,
        tiers={tier: tiers[tier] for tier in site.tiers.ordered(tiers)},
        by_day_and_tier=parts,
        days=list(_summed(parts, _DAY).items())[-_MAX_LISTED_DAYS:],
        alternatives=list(_alternatives(site, total)),
        models=models,
        notes=notes,
        caps=list(caps_in_use(ledger, table.budget, site.now)) if table and not site.replay else [],
        recent_calls=calls.by_upstream(ledger, site.now - _RECENT_SECONDS),
    )


def _summed(parts: _DayAndTier, by: int) -> dict[str | None, LedgerTotals]:
    groups = defaultdict(list)
    for key, sums in parts.items():
        groups[key[by]].append(sums)
    return {key: LedgerTotals.sum(sums) for key, sums in groups.items()}


def _alternatives(site: Site, total: LedgerTotals) -> Iterator[Alternative]:
    yield Alternative(
        "Ceiling alone", "baseline_usd", total.known_baseline, total.unknown_baselines
    )
    yield Alternative("With shunt", "cost_usd", total.known_cost, total.unknown_costs)
    yield Alternative(
        "Cheap tier alone", "cheap_tier_usd", total.known_cheap_tier, total.unknown_cheap_tiers
    )
    if replayed := site.replay and site.replay.totals:
        if replayed.has_opusplan:
            cost = replayed.opusplan
            yield Alternative("Opusplan", None, cost.known, len(cost.unpriced))
        if replayed.has_recorded:
            cost = replayed.recorded
            yield Alternative("As recorded", None, cost.known, len(cost.unpriced))


def _chart(site: Site, parts: _DayAndTier) -> tuple[Markup, int]:
    """With how many days a bar stands for. Days without a call keep their place."""
    days = [date.fromisoformat(day) for day, _ in parts]
    last = days[-1] if site.replay else max(days[-1], date.fromtimestamp(site.now))
    span = max((last - days[0]).days + 1, _MIN_BARS)
    size = 1 if span <= _MAX_BARS else 7 * math.ceil(span / _MAX_BARS / 7)
    first, bars = last - timedelta(days=span - 1), math.ceil(span / size)
    costs: dict[str | None, list[float]] = defaultdict(lambda: [0.0] * bars)
    for day, ((_, tier), sums) in zip(days, parts.items(), strict=True):
        costs[tier][(day - first).days // size] += sums.priced_cost_usd
    form = "%b %-d" if span < 365 else "%b %Y"
    labels = [f"{first + timedelta(days=bar * size):{form}}" for bar in range(bars)]
    series = [
        charts.Series(tier or "no tier", site.tiers.style(tier), costs[tier])
        for tier in site.tiers.ordered(costs)
    ]
    description = "Spending by day and tier. The table below has the same figures."
    return charts.spending_chart(labels, series, description), size
