"""The ladder: any number of tiers, climbed when the work calls for it."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from shunt.config.problems import Problem, error, suggest
from shunt.config.routers.base import RouterSection, Tier
from shunt.config.routers.tools import ToolSemantics
from shunt.config.section import Name, Positive, Section, Text, schema_pattern
from shunt.labels import Source
from shunt.wire.dialect import Effort
from shunt.wire.jsonio import Json

_MIN_TIERS, _MAX_TIERS = 2, 8
_TIER_NAME = "^[a-z0-9]([a-z0-9._-]{0,30}[a-z0-9])?$"


def _tier_name(name: str) -> str:
    if not re.fullmatch(_TIER_NAME, name):
        raise ValueError('must be a short word in lower case, such as "opus" or "gpt-5.4"')
    return name


TierName = Annotated[str, AfterValidator(_tier_name), schema_pattern(_TIER_NAME)]


class LadderTier(Section):
    """A model at an effort."""

    name: TierName
    """What #NAME in a prompt, `shunt force` and the ladder's other keys call it."""
    target: Name
    """The model."""
    effort: Effort | None = None
    """Replaces the request's effort, unless that is low, xhigh or max."""


class Ladder(RouterSection):
    """Starts each task on a cheaper tier, and climbs for planning, corrections and struggle."""

    has_stage_metrics: ClassVar[bool] = True

    type: Literal["ladder"]
    tiers: Annotated[list[LadderTier], Field(min_length=1)]
    """Two to eight tiers, weakest first."""
    start: TierName | None = None
    """The tier on which a task begins; by default the first."""
    ceiling: TierName | None = None
    """The highest tier that it climbs to, and the baseline of savings; by default the last."""
    plan: TierName | None = None
    """The tier for plan mode and ultrathink; by default the ceiling."""
    execute: TierName | None = None
    """The tier that takes over once a task's first edit has succeeded."""
    patience: Annotated[float, Field(ge=0.1, le=100)] = 1.0
    """Multiplies the struggle that a climb takes."""
    corrections: list[Text] | None = None
    """Phrases that say the last result was wrong, in place of the built-in ones."""
    payback_turns: Positive = 20
    """To come down, the cache rewrite must pay for itself within this many turns."""
    session_ttl_seconds: Positive = 3600
    """How long an idle session keeps its tier."""
    fallback: bool = True
    """If a tier is down or out of quota, use the nearest one with another model."""
    tool_semantics: ToolSemantics = Field(default_factory=ToolSemantics)

    def target_keys(self) -> dict[str, str]:
        return {f"tiers[{level}].target": tier.target for level, tier in enumerate(self.tiers)}

    def ordered_tiers(self) -> list[Tier]:
        return self._ordered

    def level_of(self, name: str | None) -> int | None:
        """The place of the tier with this name, from 0 for the weakest."""
        return self._levels.get(name)

    @property
    def start_level(self) -> int:
        return self.level_of(self.start) or 0

    @property
    def ceiling_level(self) -> int:
        return len(self.tiers) - 1 if (level := self.level_of(self.ceiling)) is None else level

    @property
    def plan_level(self) -> int:
        return self.ceiling_level if (level := self.level_of(self.plan)) is None else level

    @property
    def execute_level(self) -> int | None:
        return self.level_of(self.execute)

    @property
    def start_tier(self) -> Tier:
        return self._ordered[self.start_level]

    @property
    def ceiling_tier(self) -> Tier:
        return self._ordered[self.ceiling_level]

    @property
    def cheap_tier(self) -> Tier:
        start, execute = self.start_level, self.execute_level
        return self._ordered[start if execute is None else min(start, execute)]

    def class_of(self, tier_name: str | None) -> str | None:
        if (level := self.level_of(tier_name)) is None:
            return None
        return "capable" if level >= self.ceiling_level else "efficient"

    def substitute_tiers(self, tier_name: str | None) -> list[Tier]:
        """Upward as far as the ceiling, then downward, and only then above the ceiling."""
        tiers, above = self._ordered, self.ceiling_level + 1
        if (level := self.level_of(tier_name)) is None:
            level = self.start_level
        return [*tiers[level:above], *reversed(tiers[:level]), *tiers[max(level, above) :]]

    def fallback_tiers(self, tier_name: str | None, usable: Iterable[Tier]) -> list[Tier]:
        highest = max(self.ceiling_level, self.level_of(tier_name) or 0)
        return [tier for tier in usable if tier in self._ordered[: highest + 1]]

    def default(self) -> tuple[str, str]:
        return self.start_tier.target, Source.STEADY

    def details(self) -> Json:
        return {
            "tiers": [tier._asdict() for tier in self._ordered],
            "capable_target": self.ceiling_tier.target,
            "efficient_target": self.start_tier.target,
            "default_tier": self.class_of(self.start_tier.name),
        }

    def way_down(self) -> str:
        return (
            "A new task, an approved plan, a compaction or a failing check that passes; then, "
            "with no check failing, once the cache has expired or rewriting it pays back within "
            f"{self.payback_turns} turns. After a repeated climb, a warm cache holds it longer."
        )

    def problems(self) -> Iterator[Problem]:
        yield from (problem.under("tool_semantics") for problem in self.tool_semantics.problems())
        names = [tier.name for tier in self.tiers]
        if not _MIN_TIERS <= len(names) <= _MAX_TIERS:
            yield error("tiers", f"has {len(names)}; a ladder needs {_MIN_TIERS} to {_MAX_TIERS}")
            return
        for level, name in enumerate(names):
            if name in names[:level]:
                yield error(f"tiers[{level}].name", f'"{name}" names two tiers; rename one')
        for key in ("start", "ceiling", "plan", "execute"):
            name = getattr(self, key)
            if name and name not in names:
                yield error(key, f'no tier is called "{name}"; {suggest(name, names)}')
            elif key in ("start", "execute") and (self.level_of(name) or 0) > self.ceiling_level:
                fix = "choose a lower tier, or raise `ceiling`"
                yield error(key, f'"{name}" is above the ceiling, "{self.ceiling}"; {fix}')

    @cached_property
    def _levels(self) -> dict[str | None, int]:
        return {tier.name: level for level, tier in enumerate(self.tiers)}

    @cached_property
    def _ordered(self) -> list[Tier]:
        return [Tier(tier.name, tier.target, tier.effort) for tier in self.tiers]
