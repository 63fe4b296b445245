"""Sums over the ledger, read from its running totals."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from shunt.store import schema
from shunt.store.ledger import Ledger, Row

Grouping = Literal[
    "model",
    "session",
    "client",
    "day",
    "source",
    "span_type",
    "project",
    "branch",
    "upstream",
    "tier",
    "billing",
]
_Groups = Sequence[Literal["key", "slot"]]
# Later than any call.
_NEVER = 2**53


class LedgerTotals(NamedTuple):
    """The fields are `schema.MEASURES`. A `known_` sum leaves out the calls with no price."""

    calls: int = 0
    flips: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    known_cost: float = 0
    known_baseline: float = 0
    known_saving: float = 0
    unknown_costs: int = 0
    unknown_baselines: int = 0
    unknown_savings: int = 0
    estimated_calls: int = 0
    estimated_cost: float = 0
    known_cheap_tier: float = 0
    cheap_tier_calls: int = 0
    subscription_cost: float = 0

    @classmethod
    def sum(cls, parts: Iterable[Sequence[Any]]) -> "LedgerTotals":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def cost_usd(self) -> float | None:
        return None if self.unknown_costs else self.priced_cost_usd

    @property
    def priced_cost_usd(self) -> float:
        return _rounded(self.known_cost)

    @property
    def paid_usd(self) -> float:
        """The part of the known cost that no subscription is known to have covered."""
        return _rounded(self.known_cost - self.subscription_cost)

    @property
    def baseline_usd(self) -> float | None:
        return None if self.unknown_baselines else _rounded(self.known_baseline)

    @property
    def saved_usd(self) -> float | None:
        """Negative for a loss. None if even one call, such as a judge's, has no price."""
        return None if self.unknown_savings else _rounded(self.known_saving)

    @property
    def priced_saved_usd(self) -> float:
        """Over the calls that have both a cost and a baseline."""
        return _rounded(self.known_saving)

    @property
    def unknown_cheap_tiers(self) -> int:
        """The calls with no figure for the cheap tier: unpriced, or from before format 4."""
        return self.calls - self.cheap_tier_calls

    @property
    def cheap_tier_usd(self) -> float | None:
        return None if self.unknown_cheap_tiers else _rounded(self.known_cheap_tier)

    @property
    def cache_hit_rate(self) -> float | None:
        prompt = self.input_tokens + self.cache_read_tokens + self.cache_write_tokens
        return self.cache_read_tokens / prompt if prompt else None

    def as_json(self) -> dict[str, Any]:
        return {
            "calls": self.calls,
            "cost_usd": self.cost_usd,
            "subscription_usd": _rounded(self.subscription_cost),
            "baseline_usd": self.baseline_usd,
            "saved_usd": self.saved_usd,
            "cheap_tier_usd": self.cheap_tier_usd,
            "calls_without_cheap_tier": self.unknown_cheap_tiers,
            "unpriced_calls": self.unknown_costs,
            "priced_cost_usd": self.priced_cost_usd,
            "priced_saved_usd": self.priced_saved_usd,
            "estimated_calls": self.estimated_calls,
            "estimated_cost_usd": _rounded(self.estimated_cost),
            "cache_hit_rate": self.cache_hit_rate,
            "flips": self.flips,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cache_read_tokens": self.cache_read_tokens,
            "cache_write_tokens": self.cache_write_tokens,
        }


def grouped(
    ledger: Ledger, by: Grouping, since: float, project: str | None = None
) -> dict[str | None, LedgerTotals]:
    """The totals from Unix time `since` on: days in date order, other groups by cost."""
    if by == "day":
        return by_local_day(by_quarter_hour(ledger, since, project))
    rows = _sums(ledger, "target" if by == "model" else by, ["key"], since, project)
    groups = [(key or None, LedgerTotals(*sums)) for key, *sums in rows]
    return dict(sorted(groups, key=lambda group: -group[1].priced_cost_usd))


def by_quarter_hour(ledger: Ledger, since: float, project: str | None) -> dict[int, LedgerTotals]:
    """By the Unix time at which each begins, in that order."""
    # A team has fewer tiers than clients, but an older ledger lacks their totals.
    dimension = "tier" if "tier" in ledger.slot_seconds else "client"
    rows = _sums(ledger, dimension, ["slot"], since, project)
    return {int(slot): LedgerTotals(*sums) for slot, *sums in rows}


def by_local_day(quarters: Mapping[int, LedgerTotals]) -> dict[str | None, LedgerTotals]:
    days = defaultdict(list)
    for start, sums in quarters.items():
        days[local_day(start)].append(sums)
    return {day: LedgerTotals.sum(days[day]) for day in sorted(days)}


def by_day_and_tier(ledger: Ledger, since: float) -> dict[tuple[str, str | None], LedgerTotals]:
    """In date order."""
    parts = defaultdict(list)
    for slot, tier, *sums in _sums(ledger, "tier", ["slot", "key"], since):
        parts[local_day(slot), tier or None].append(sums)
    return {key: LedgerTotals.sum(parts[key]) for key in sorted(parts, key=lambda key: key[0])}


def keys_of(ledger: Ledger, dimension: str) -> list[str]:
    """Every value that the column has had."""
    return [key for key, _ in _sums(ledger, dimension, ["key"], 0, measures=["calls"]) if key]


def of_session(ledger: Ledger, session: str | None, since: float = 0) -> LedgerTotals:
    """None stands for the calls that had no session."""
    query = (
        f"SELECT {', '.join(schema.MEASURES)} FROM totals "
        "WHERE dimension = 'session' AND key = :key AND slot >= :whole UNION ALL "
        f"SELECT {', '.join(f'sum({sql})' for sql in schema.measures_of('calls'))} FROM calls "
        f"WHERE {schema.equals('session', session)} AND time >= :since AND time < :whole "
        "GROUP BY session"
    )
    whole = _first_whole_slot(ledger, since, "session")
    return LedgerTotals.sum(
        ledger.execute(query, key=session or "", session=session, since=since, whole=whole)
    )


def sums_query(
    ledger: Ledger,
    dimension: str,
    groups: _Groups,
    since: float,
    project: str | None = None,
    measures: Sequence[str] = schema.MEASURES,
) -> tuple[str, dict[str, Any]]:
    """SQL for rows of the `groups` and the `measures`, with its parameters.

    Whole slots come from `totals`, and the part of a slot before them from `calls`.
    """
    whole = _first_whole_slot(ledger, since, dimension) if project is None else _NEVER
    sql_for = {
        "key": schema.key_of("calls", dimension),
        "slot": ledger.slot_of("calls", schema.SLOT_SECONDS[dimension]),
    }
    group, own_group = ", ".join(groups), ", ".join(sql_for[name] for name in groups)
    only = "" if project is None else "AND project = :project"
    sums = ", ".join(f"sum({measure}) AS {measure}" for measure in measures)
    own_sums = ", ".join(f"sum({schema.measure_of('calls', measure)})" for measure in measures)
    query = f"""
        SELECT {group}, {sums} FROM (
            SELECT {group}, {sums} FROM totals
            WHERE dimension = :dimension AND slot >= :whole GROUP BY {group}
            UNION ALL
            SELECT {own_group}, {own_sums} FROM calls
            WHERE time >= :since AND time < :whole {only} GROUP BY {own_group}
        ) AS parts GROUP BY {group} HAVING sum(calls) > 0
    """
    return query, {"dimension": dimension, "since": since, "whole": whole, "project": project}


def _sums(
    ledger: Ledger,
    dimension: str,
    groups: _Groups,
    since: float,
    project: str | None = None,
    measures: Sequence[str] = schema.MEASURES,
) -> Iterator[Row]:
    query, values = sums_query(ledger, dimension, groups, since, project, measures)
    return ledger.execute(f"{query} ORDER BY {', '.join(groups)}", **values)


def local_day(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(moment))


def _first_whole_slot(ledger: Ledger, since: float, dimension: str) -> int:
    if not (width := ledger.slot_seconds.get(dimension)):
        return _NEVER
    start = math.floor(since / width) * width
    query = "SELECT min(time) FROM calls WHERE time >= :start"
    [[first]] = ledger.execute(query, start=start)
    return start + width if first is not None and first < since else start


def _rounded(usd: float) -> float:
    """Removes floating-point error and negative zero."""
    return round(usd, 8) + 0.0
