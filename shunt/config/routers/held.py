"""The routers that hold a reply back while a judge reads it."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from shunt.config.problems import Problem, error, warning
from shunt.config.routers.base import JudgeBounds
from shunt.config.routers.classifier import StrongAndWeak
from shunt.config.section import Amount, Count, Name, Positive, Section, Text
from shunt.labels import Source


class Streak(Section):
    """What the judge sees, and how often it must ask for the strong model."""

    confirmations: Positive = 2
    """How many verdicts in a row must ask to escalate."""
    recent_turn_window: Positive = 28
    """How many last turns the judge sees."""
    window_message_chars: Annotated[int, Field(ge=50)] = 500
    """How many characters of each message it sees."""


class Escalation(StrongAndWeak):
    """The weak model serves until a judge, reading its replies, calls for the strong one."""

    type: Literal["llm_classifier"]
    mode: Literal["escalation"]
    """What the judge is asked."""
    escalation: Streak = Field(default_factory=Streak)

    def default(self) -> tuple[str, str]:
        return self.weak_target, Source.CLASSIFIER_DEFAULT

    def way_down(self) -> str:
        return "Once latched, only a new session or an hour without a turn."


class Advisor(JudgeBounds):
    """An advisor reads the executor's closing reply, and approves it or sends back a plan."""

    type: Literal["advisor"]
    executor_target: Name
    """The model that serves every turn."""
    advisor_target: Name
    """The judge that reviews."""
    gate_trigger: Literal["no_tool_call", "pattern"] = "no_tool_call"
    """What marks a closing reply."""
    gate_trigger_pattern: Text | None = None
    """With the pattern trigger: an RE2 expression to find in the reply."""
    gate_min_tool_results: Count = 0
    """How many tool results there must be before no_tool_call counts."""
    gate_stall_turns: Count = 0
    """Also review once after this many assistant turns; 0 for never."""
    max_reviews: Positive = 1
    """How many reviews a session or subagent gets."""
    advisor_max_tokens: Positive = 2048
    """The most tokens that a review may take."""
    advisor_temperature: Amount | None = None
    """The sampling temperature of a review."""
    transcript_max_chars: Annotated[int, Field(ge=256)] = 200_000
    """A longer transcript loses its middle."""
    reviewer_system_prompt: Text | None = None
    """The advisor's instructions, in place of the built-in ones."""
    redo_feedback_prefix: Text | None = None
    """The words before the advisor's plan, in place of the built-in ones."""
    fail_open: bool = True
    """Serve the reply when the review fails. Otherwise the turn gets 502."""

    def target_keys(self) -> dict[str, str]:
        return {"executor_target": self.executor_target}

    def judge_keys(self) -> dict[str, str]:
        return {"advisor_target": self.advisor_target}

    def default(self) -> tuple[str, str]:
        return self.executor_target, Source.ADVISOR_PASS

    def compiled_pattern(self) -> Any:
        """RE2 takes linear time whatever the pattern. Raises `ValueError`."""
        import re2

        options = re2.Options()
        options.log_errors = False
        try:
            return re2.compile(self.gate_trigger_pattern, options)
        except re2.error as wrong:
            raise ValueError(wrong.args[0].decode(errors="replace")) from None

    def problems(self) -> Iterator[Problem]:
        key = "gate_trigger_pattern"
        if self.gate_trigger != "pattern":
            if self.gate_trigger_pattern:
                yield error(key, 'needs `gate_trigger = "pattern"`; set that, or remove this key')
        elif not self.gate_trigger_pattern:
            yield error(key, 'is required with `gate_trigger = "pattern"`; add it')
        else:
            try:
                self.compiled_pattern()
            except ValueError as wrong:
                yield error(key, f"is not RE2 syntax, which has no lookaround: {wrong}")
        if self.gate_stall_turns and self.max_reviews == 1:
            yield warning(
                "gate_stall_turns",
                "the checkpoint uses up the only review, so the closing turn gets none; "
                "set `max_reviews = 2`",
            )
