"""What each Claude model accepts. Kept apart from shunt's catalog, which it is there to check."""

import re
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Claude:
    thinking: tuple[str, ...] = ("adaptive", "disabled")
    efforts: tuple[str, ...] = ("low", "medium", "high", "xhigh", "max")
    max_output: int = 128_000
    system_role: bool = True
    binds_thinking: bool = False
    sampling: bool = False
    prefill: bool = False
    forced_tool: bool = True
    message_effort: bool = False
    # The efforts that it refuses while thinking is off.
    thinking_efforts: tuple[str, ...] = ()
    fast: bool = False
    task_budget: bool = True
    compaction: bool = True


_FIVE = Claude(message_effort=True, thinking_efforts=("xhigh", "max"))
_ALWAYS_THINKING = replace(_FIVE, thinking=("adaptive",), binds_thinking=True, forced_tool=False)
_FOUR_SIX = Claude(
    thinking=("adaptive", "enabled", "disabled"),
    efforts=("low", "medium", "high", "max"),
    system_role=False,
    sampling=True,
    task_budget=False,
)

MODELS = {
    "claude-opus-5-6": _ALWAYS_THINKING,
    "claude-sonnet-5-6": _ALWAYS_THINKING,
    "claude-opus-5-5": replace(_ALWAYS_THINKING, fast=True),
    "claude-sonnet-5-5": replace(_ALWAYS_THINKING, thinking=("adaptive", "between_tools")),
    "claude-fable-5-1": _ALWAYS_THINKING,
    "claude-mythos-5-1": _ALWAYS_THINKING,
    "claude-mythos-5-2": replace(_ALWAYS_THINKING, fast=True),
    "claude-haiku-5-5": replace(_FIVE, binds_thinking=True),
    "claude-opus-5": replace(_FIVE, fast=True),
    "claude-sonnet-5": Claude(),
    "claude-opus-4-8": Claude(),
    "claude-opus-4-7": Claude(system_role=False),
    "claude-opus-4-6": _FOUR_SIX,
    "claude-sonnet-4-6": _FOUR_SIX,
    "claude-haiku-4-5": replace(
        _FOUR_SIX,
        thinking=("enabled", "disabled"),
        efforts=(),
        max_output=64_000,
        prefill=True,
        compaction=False,
    ),
}


def undated(model: str) -> str:
    return re.sub(r"-\d{8}$", "", model)


def claude(model: str) -> Claude | None:
    return MODELS.get(undated(model))
