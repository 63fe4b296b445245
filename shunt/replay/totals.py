"""The sums of a replay."""

from collections import Counter
from dataclasses import dataclass, field, fields

from shunt.catalog.prices import Price
from shunt.config.routers.ladder import Ladder
from shunt.routing.decision import Decision, RoutedTurn
from shunt.wire.jsonio import Json


@dataclass
class CostSum:
    known: float = 0
    unpriced: set[str] = field(default_factory=set)
    # Models priced as the newest known one of their family.
    assumed: set[str] = field(default_factory=set)

    @property
    def usd(self) -> float | None:
        return None if self.unpriced else self.known

    def charge(self, model: str, price: Price | None, usd: float | None) -> None:
        if usd is None:
            self.unpriced.add(model)
            return
        self.known += usd
        if price and price.assumed:
            self.assumed.add(model)

    def saved(self, against: "CostSum") -> float | None:
        """As a share of `against`. A loss is negative."""
        return 1 - self.usd / against.usd if against.usd and self.usd is not None else None

    def __add__(self, other: "CostSum") -> "CostSum":
        return CostSum(
            self.known + other.known, self.unpriced | other.unpriced, self.assumed | other.assumed
        )


@dataclass
class ReplayTotals:
    turns: int = 0
    flips: int = 0
    climbs: int = 0
    ladder_turns: int = 0
    would_judge: int = 0
    troubled: int = 0
    troubled_on_capable: int = 0
    estimated: int = 0
    # By the id that was asked for, which is mostly a router.
    by_model: Counter[str] = field(default_factory=Counter)
    by_target: Counter[str] = field(default_factory=Counter)
    by_tier: Counter[str] = field(default_factory=Counter)
    by_source: Counter[str] = field(default_factory=Counter)
    routed: CostSum = field(default_factory=CostSum)
    recorded: CostSum = field(default_factory=CostSum)
    capable_only: CostSum = field(default_factory=CostSum)
    efficient_only: CostSum = field(default_factory=CostSum)
    opusplan: CostSum = field(default_factory=CostSum)
    # Billed turns, by whether their router has tiers.
    with_tiers: Counter[bool] = field(default_factory=Counter)

    def count(self, routed: RoutedTurn, *, troubled: bool, climbed: bool) -> None:
        decision = routed.decision
        self.turns += 1
        self.by_model[routed.turn.model] += 1
        self.climbs += climbed
        self.ladder_turns += isinstance(routed.section, Ladder)
        self.flips += decision.flip
        self.would_judge += decision.would_judge
        self.troubled += troubled
        self.troubled_on_capable += troubled and routed.tier_class == "capable"
        if decision.tier:
            self.by_tier[decision.tier] += 1
        if decision.target:
            self.by_target[decision.target] += 1
        if decision.source:
            self.by_source[decision.source] += 1

    @property
    def has_opusplan(self) -> bool:
        return self.with_tiers[True] > 0 and not self.with_tiers[False]

    @property
    def has_recorded(self) -> bool:
        return bool(self.recorded.known or self.recorded.unpriced)

    @property
    def coverage(self) -> float | None:
        """The share of troubled turns that the capable tier served."""
        return self.troubled_on_capable / self.troubled if self.troubled else None

    def saved(self, against: CostSum) -> float | None:
        return self.routed.saved(against)

    def __add__(self, other: "ReplayTotals") -> "ReplayTotals":
        return ReplayTotals(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def as_json(self) -> Json:
        return {
            "turns": self.turns,
            "flips": self.flips,
            "climbs": self.climbs,
            "by_model": dict(self.by_model.most_common()),
            "by_target": dict(self.by_target.most_common()),
            "by_tier": dict(self.by_tier.most_common()),
            "by_source": dict(self.by_source.most_common()),
            "troubled_turns": self.troubled,
            "troubled_on_capable": self.troubled_on_capable,
            "cost_usd": rounded(self.routed),
            "baselines": {
                "recorded": rounded(self.recorded) if self.recorded.known else None,
                "capable_only": rounded(self.capable_only),
                "efficient_only": rounded(self.efficient_only),
                "opusplan": rounded(self.opusplan) if self.has_opusplan else None,
            },
            "estimated": self.estimated > 0,
            "estimated_turns": self.estimated,
        }


def rounded(cost: CostSum) -> float | None:
    return None if cost.usd is None else round(cost.usd, 6)


def is_troubled(decision: Decision) -> bool:
    return bool(decision.signals and decision.signals.get("severity"))
