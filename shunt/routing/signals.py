"""The stage router's signals: scoring recent tool calls, and putting the result into words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shunt.config.routers.stage import Signals, StageTier
from shunt.features.conversation import Features, ToolActivity
from shunt.labels import Source
from shunt.wire.jsonio import Json

_SUBAGENT_TOOLS = ("task", "agent")
_ONE_FAILURE = 0.7
# A conversation shorter than this has had no time to stall.
_STALL_MESSAGES = 8
_SHOWN_NAME_CHARS = 60


@dataclass(frozen=True)
class StageSignals:
    severity: float
    spinning: int
    exploring: int
    production_intensity: float
    # What the four numbers were computed from.
    activity: ToolActivity

    @property
    def score(self) -> float:
        """From -1, sure of the efficient tier, to 1, sure of the capable one."""
        stall = self.spinning + self.exploring
        return math.tanh(0.5 * (self.severity / _ONE_FAILURE + stall - self.production_intensity))

    def as_json(self) -> Json:
        return {
            "severity": self.severity,
            "spinning": self.spinning,
            "exploring": self.exploring,
            "production_intensity": round(self.production_intensity, 4),
        }


NO_SIGNALS = StageSignals(0.0, 0, 0, 0.0, ToolActivity(0, 0, 0, [], [], False))


@dataclass(frozen=True)
class TierEstimate:
    """The tier that a turn calls for, before the session's pin is taken into account."""

    tier: StageTier
    source: Source
    reason: str
    signals: StageSignals | None = None
    score: float | None = None
    confidence: float | None = None
    steps: Sequence[str] = ()

    @property
    def is_evidence(self) -> bool:
        return self.source in (Source.OVERRIDE, Source.DIMENSIONS)


def measure(features: Features, window: int, categories: Mapping[str, str]) -> StageSignals | None:
    """None while no call has run."""
    if not features.results:
        return None
    activity = features.activity(window, categories)
    edits, looks = activity.edits, activity.looks
    # An agent that was kept from acting has not stalled.
    could_act = features.messages >= _STALL_MESSAGES and not activity.was_declined
    stalled = could_act and not (edits or activity.other_progress)
    if _subagent_failed(activity) or len(activity.last_failed) == 2:
        severity = 1.0
    else:
        severity = _ONE_FAILURE if activity.failed else 0.0
    production = edits / (edits + looks) if edits else 0.0
    return StageSignals(
        severity, int(stalled and not looks), int(stalled and looks > 0), production, activity
    )


def estimate_tier(
    signals: StageSignals | None, compacted: bool, config: Signals, default: StageTier
) -> TierEstimate:
    window = config.recent_turn_window
    if signals and signals.severity == 1:
        reason, rule = describe(signals, window), "severity 1.0 overrides the score: capable"
        return TierEstimate("capable", Source.OVERRIDE, reason, signals, None, 1.0, [rule])
    if compacted:
        reason, rule = "The session was compacted", "a compaction overrides the score: capable"
        return TierEstimate("capable", Source.OVERRIDE, reason, signals, None, 1.0, [rule])
    if not signals:
        reason, rule = "No tool call has finished yet", f"no signal: the default, {default}"
        return TierEstimate(default, Source.NO_SIGNAL, reason, steps=[rule])
    score, threshold = signals.score, config.confidence_threshold
    if abs(score) > threshold:
        tier: StageTier = "capable" if score > 0 else "efficient"
        source, outcome = Source.DIMENSIONS, f"is over {threshold:g}: {tier}"
    else:
        tier, source, outcome = default, Source.FALL_OPEN, f"is not over {threshold:g}: undecided"
    steps = [_arithmetic(signals), f"confidence {abs(score):.4f} {outcome}"]
    return TierEstimate(tier, source, describe(signals, window), signals, score, abs(score), steps)


def describe(signals: StageSignals, window: int) -> str:
    """What the signals come from, as a sentence."""
    activity = signals.activity
    if _subagent_failed(activity):
        return "A subagent failed"
    if signals.severity == 1:
        return f"Two calls in a row failed ({', '.join(_shown(activity.last_failed))})"
    names = list(dict.fromkeys(_shown(activity.failed)))[-3:]
    failures = f"{' and '.join(names)} failed" if names else "No recent call failed"
    if signals.spinning or signals.exploring:
        span = "the last turn" if window == 1 else f"the last {window} turns"
        return f"{failures}, {'and' if names else 'but'} nothing was edited in {span}"
    if activity.edits:
        return f"{failures}, {'but' if names else 'and'} files are being edited"
    return failures


def _arithmetic(signals: StageSignals) -> str:
    return (
        f"score = tanh(0.5 * (severity {signals.severity:g}/0.7 + spinning {signals.spinning} "
        f"+ exploring {signals.exploring} - production {signals.production_intensity:.2f})) "
        f"= {signals.score:.4f}"
    )


def _subagent_failed(activity: ToolActivity) -> bool:
    return any(name.lower() in _SUBAGENT_TOOLS for name in activity.failed)


def _shown(names: list[str]) -> list[str]:
    return [name[:_SHOWN_NAME_CHARS] for name in names]
