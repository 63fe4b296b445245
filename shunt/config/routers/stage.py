"""The routers that follow the agent's tool calls."""

import math
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from shunt.config.problems import Problem, warning
from shunt.config.routers.base import (
    NEXT_VERDICT,
    JudgeBounds,
    RouterSection,
    Tier,
    Trigger,
    two_tiers,
)
from shunt.config.routers.tools import ToolSemantics
from shunt.config.section import Count, Name, Positive, Section, Share, Text
from shunt.labels import Source
from shunt.wire.jsonio import Json

StageTier = Literal["capable", "efficient"]
Threshold = Annotated[float, Field(gt=0, le=1)]

# The farthest that the score gets towards each tier.
_MOST_FOR_CAPABLE = math.tanh(1)
_MOST_FOR_EFFICIENT = math.tanh(0.5)


class Signals(Section):
    """The two tiers, and how tool calls are scored."""

    capable_target: Name
    """The model that serves while the agent is in trouble."""
    efficient_target: Name
    """The model that serves routine work."""
    confidence_threshold: Threshold = 0.5
    """How far from 0 a score must be to decide a turn."""
    recent_turn_window: Positive = 3
    """How many of the last assistant messages are scored."""
    capable_hold_turns: Count = 0
    """How many turns stay on capable after a flip upward."""
    tool_semantics: ToolSemantics = Field(default_factory=ToolSemantics)

    def target_of(self, tier: StageTier) -> str:
        return self.capable_target if tier == "capable" else self.efficient_target

    def problems(self) -> Iterator[Problem]:
        yield from (problem.under("tool_semantics") for problem in self.tool_semantics.problems())
        if self.confidence_threshold >= _MOST_FOR_CAPABLE:
            fix = f"no score can reach it: the highest is {_MOST_FOR_CAPABLE:.4f}; lower it"
            yield warning("confidence_threshold", fix)


class HandoffNotes(Section):
    """Tells the new model about a flip, at the price of a further cache miss."""

    escalation_note: Text
    """The note for a flip to capable."""
    deescalation_note: Text | None = None
    """The note for a flip to efficient."""
    only_on_wrong_signal_escalation: bool = True
    """Send no note when a judge caused the flip."""


class StageJudge(Section):
    """A judge for the turns that the signals leave undecided."""

    target: Name
    """The judge's model id."""
    base_threshold: Share = 0.5
    """The estimated chance of success from which the efficient tier serves."""
    classify_trigger: Trigger = "every_request"
    """When the judge is asked. With every_request, raise max_judge_calls."""


class Stage(Signals, JudgeBounds):
    """Follows tool calls and their failures: capable in trouble, efficient otherwise."""

    has_stage_metrics: ClassVar[bool] = True

    type: Literal["stage_router"]
    picker: Literal["efficient_first", "capable_first"] = "efficient_first"
    """The tier of an undecided turn."""
    min_dwell_turns: Count = 3
    """How many turns capable serves before a flip downward."""
    deescalate_threshold: Threshold = 0.75
    """The confidence that a flip downward needs."""
    session_ttl_seconds: Positive = 3600
    """How long an idle session keeps its tier."""
    deescalate: Literal["signals", "cache_aware"] = "signals"
    """Come down on signals alone, or also when rewriting the prompt cache pays."""
    payback_turns: Positive = 10
    """With cache_aware: within how many turns the rewrite must pay for itself."""
    handoff_notes: HandoffNotes | None = None
    classifier: StageJudge | None = None

    @property
    def default_tier(self) -> StageTier:
        return "capable" if self.picker == "capable_first" else "efficient"

    def target_keys(self) -> dict[str, str]:
        return {"capable_target": self.capable_target, "efficient_target": self.efficient_target}

    def judge_keys(self) -> dict[str, str]:
        return {"classifier.target": self.classifier.target} if self.classifier else {}

    def ordered_tiers(self) -> list[Tier]:
        return two_tiers(efficient=self.efficient_target, capable=self.capable_target)

    def default(self) -> tuple[str, str]:
        return self.target_of(self.default_tier), Source.NO_SIGNAL

    def details(self) -> Json:
        return self.target_keys() | {"default_tier": self.default_tier}

    def way_down(self) -> str:
        dwell = f"After {self.min_dwell_turns} turns on capable"
        if self.deescalate == "cache_aware":
            return (
                f"{dwell} (doubled by each return) and with no recent failure: a human turn or a "
                "run of edits, if the cache has expired or rewriting it pays back within "
                f"{self.payback_turns} turns."
            )
        if self.classifier and self.picker == "capable_first":
            when = NEXT_VERDICT[self.classifier.classify_trigger]
            return f"{dwell}: quiet signals and a verdict for efficient; the judge is asked {when}."
        if max(self.confidence_threshold, self.deescalate_threshold) < _MOST_FOR_EFFICIENT:
            return f"{dwell}: a run of edits with no failure, unless the session was compacted."
        return (
            f"A new session, or {self.session_ttl_seconds} seconds without a turn. Signals alone "
            'cannot bring it down at these thresholds; `deescalate = "cache_aware"` can.'
        )

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.deescalate_threshold < self.confidence_threshold:
            yield warning(
                "deescalate_threshold",
                "is below confidence_threshold, so it holds nothing back; raise it to at least "
                f"{self.confidence_threshold}",
            )
        if self.deescalate != "cache_aware" and "payback_turns" in self.model_fields_set:
            yield warning("payback_turns", 'has no effect without `deescalate = "cache_aware"`')
        if max(self.confidence_threshold, self.deescalate_threshold) < _MOST_FOR_EFFICIENT:
            return
        ineffective = {"deescalate_threshold"}
        if self.deescalate == "signals" and not self.classifier:
            ineffective.add("min_dwell_turns")
        for key in sorted(ineffective & self.model_fields_set):
            yield warning(
                key,
                f"has no effect: no score can reach more than {_MOST_FOR_EFFICIENT:.3f} towards "
                "efficient; set confidence_threshold and deescalate_threshold below that, or "
                'come down with `deescalate = "cache_aware"`',
            )


class Auto(RouterSection):
    """The stage router with its defaults."""

    has_stage_metrics: ClassVar[bool] = True

    type: Literal["auto"]
    capable_target: Name
    """The model that serves while the agent is in trouble."""
    efficient_target: Name
    """The model that serves routine work."""

    def as_stage(self) -> Stage:
        return Stage(type="stage_router", **self.model_dump(exclude={"type"}))

    def target_keys(self) -> dict[str, str]:
        return self.as_stage().target_keys()

    def ordered_tiers(self) -> list[Tier]:
        return two_tiers(efficient=self.efficient_target, capable=self.capable_target)

    def default(self) -> tuple[str, str]:
        return self.as_stage().default()

    def details(self) -> Json:
        return self.as_stage().details()

    def way_down(self) -> str:
        return self.as_stage().way_down() + ' That key needs `type = "stage_router"`.'


class CompositeJudge(StageJudge):
    """The judge whose last verdict decides when the signals do not."""

    classify_trigger: Literal["user_turn", "new_session"] = "user_turn"
    """When the judge is asked."""
    message_hash_fallback: bool = False
    """With new_session: know a client that sends no session id by its first message."""


class Composite(JudgeBounds):
    """A judge picks the tier, and strong signals from tool calls overrule it."""

    has_stage_metrics: ClassVar[bool] = True

    type: Literal["composite"]
    classifier: CompositeJudge
    stage: Signals

    def target_keys(self) -> dict[str, str]:
        return {f"stage.{t.name}_target": t.target for t in reversed(self.ordered_tiers())}

    def judge_keys(self) -> dict[str, str]:
        return {"classifier.target": self.classifier.target}

    def ordered_tiers(self) -> list[Tier]:
        return two_tiers(efficient=self.stage.efficient_target, capable=self.stage.capable_target)

    def default(self) -> tuple[str, str]:
        return self.stage.efficient_target, Source.CLASSIFIER_DEFAULT

    def way_down(self) -> str:
        when = NEXT_VERDICT[self.classifier.classify_trigger]
        return f"Quiet signals, and a verdict for efficient; the judge is asked {when}."

    def problems(self) -> Iterator[Problem]:
        yield from (problem.under("stage") for problem in self.stage.problems())
        judge = self.classifier
        yield from self.trigger_problems(
            judge.classify_trigger, judge.message_hash_fallback, "classifier"
        )
