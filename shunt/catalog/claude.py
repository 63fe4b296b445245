"""What each Claude model accepts."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

EFFORTS = ("low", "medium", "high", "xhigh", "max")
# What Claude Code sends for an id that it does not know, and Codex for a router's id.
DEFAULT_CLIENT_EFFORT = "medium"

# Claude Code resolves these to a model id itself.
CLIENT_ALIASES = ("default", "best", "opusplan", "opus", "sonnet", "haiku", "fable")

Version = tuple[int, int]


@dataclass(frozen=True)
class ModelFacts:
    thinking: tuple[str, ...] = ("enabled", "disabled")
    efforts: tuple[str, ...] = ()
    # The effort that Claude Code requests for it by default.
    client_effort: str = "high"
    context_window: int = 200_000
    max_output_tokens: int = 64_000
    system_role: bool = False
    # A `system` message may set the effort from there on.
    message_effort: bool = False
    # With thinking off, it refuses an effort above `high`.
    top_efforts_need_thinking: bool = False
    fast_mode: bool = False
    fast_mode_beta: bool = False
    task_budget: bool = False
    compaction: bool = False
    # Its thinking blocks are valid only while everything before them is unchanged.
    binds_thinking: bool = False
    sampling: bool = True
    prefill: bool = True
    forced_tool: bool = True


_4_5 = ModelFacts()
_4_6 = ModelFacts(
    thinking=("adaptive", "enabled", "disabled"),
    efforts=("low", "medium", "high", "max"),
    context_window=1_000_000,
    max_output_tokens=128_000,
    compaction=True,
    prefill=False,
)
_4_7 = replace(
    _4_6, thinking=("adaptive", "disabled"), efforts=EFFORTS, task_budget=True, sampling=False
)
_4_8 = replace(_4_7, system_role=True)
_5 = replace(_4_8, message_effort=True, top_efforts_need_thinking=True)
_HAIKU_5_5 = replace(_5, binds_thinking=True, client_effort=DEFAULT_CLIENT_EFFORT)
_5_5 = replace(_HAIKU_5_5, thinking=("adaptive",), forced_tool=False)
_FAST_5_5 = replace(_5_5, fast_mode=True)
_FABLE_5_1 = replace(_5_5, client_effort="high")
_FABLE = {(5, 0): replace(_FABLE_5_1, message_effort=False), (5, 1): _FABLE_5_1, (5, 2): _FAST_5_5}

# A row applies from its version up to the next row's, so a new model gets the last row.
_FAMILIES: dict[str, dict[Version, ModelFacts]] = {
    "opus": {
        (4, 0): replace(_4_5, max_output_tokens=32_000),
        (4, 5): replace(_4_5, efforts=EFFORTS[:3]),
        (4, 6): _4_6,
        (4, 7): replace(_4_7, client_effort="xhigh"),
        (4, 8): _4_8,
        (5, 0): replace(_5, fast_mode=True, fast_mode_beta=True),
        (5, 5): _FAST_5_5,
        # Anthropic's own API has no fast mode for it.
        (5, 6): _5_5,
    },
    "sonnet": {
        (4, 0): _4_5,
        (4, 6): _4_6,
        (5, 0): _4_8,
        (5, 5): replace(_5_5, thinking=("adaptive", "between_tools")),
        (5, 6): _5_5,
    },
    "haiku": {(4, 5): _4_5, (5, 5): _HAIKU_5_5},
    "fable": _FABLE,
    "mythos": _FABLE,
}

_ID = re.compile(r"claude-([a-z]+)(?:-(\d{1,2})(?!\d)(?:[-.](\d{1,2})(?!\d))?)?")
_UNVERSIONED = (99, 0)


def is_claude(model: str) -> bool:
    return "claude" in model.lower()


def family_and_version(model: str) -> tuple[str, Version] | None:
    """Reads an id in any host's spelling, such as `anthropic/claude-opus-4.8`."""
    if not (found := _ID.search(model.lower())):
        return None
    family, major, minor = found.groups()
    return family, (int(major), int(minor or 0)) if major else _UNVERSIONED


def normalise_id(model: str) -> str | None:
    """Anthropic's spelling of a Claude model's id. None for another id, or one with no version."""
    family, version = family_and_version(model) or ("", _UNVERSIONED)
    return _format_id(family, version) if family in _FAMILIES and version != _UNVERSIONED else None


def family_or_id(model: str) -> str:
    """The models of one family share a subscription's limit. Any other model has its own."""
    return found[0] if (found := family_and_version(model)) else model[:200]


@lru_cache(maxsize=256)
def facts_of(model: str) -> ModelFacts | None:
    # The preview has no version, and came before Mythos 5.
    model = model.replace("mythos-preview", "mythos-5")
    family, version = family_and_version(model) or ("", _UNVERSIONED)
    if not (rows := _FAMILIES.get(family)):
        return None
    return rows[max((known for known in rows if known <= version), default=max(rows))]


def known_ids() -> list[str]:
    return [_format_id(family, version) for family, rows in _FAMILIES.items() for version in rows]


def _format_id(family: str, version: Version) -> str:
    return f"claude-{family}-{version[0]}-{version[1]}".removesuffix("-0")
