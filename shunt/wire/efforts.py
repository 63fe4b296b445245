"""The efforts that a request sets: one at the top level, and any updates inside its history."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from shunt.wire.json_values import string_at
from shunt.wire.message import THINKING
from shunt.wire.outline import Outline
from shunt.wire.request import Request

# The output of Claude Code's /effort, at the start of an undecoded text block.
_EFFORT_COMMAND = re.compile(
    rb'"<local-command-stdout>(?:Set effort level|Effort level set) to ([a-z]{1,10})\b'
)


class RequestedEfforts(NamedTuple):
    """An update overrides `top_level` and earlier updates, from its position in the history on."""

    top_level: str | None = None
    updates: Sequence[str] = ()
    # A thinking block follows the first update, so its signature covers that update.
    has_bound_thinking: bool = False
    # The level that the user last set with a command. "auto" means the default.
    command_level: str | None = None


class MessageEfforts(NamedTuple):
    """A `Summary` of the `system` messages that set an effort, in a Messages history."""

    message_count: int = 0
    indexes: tuple[int, ...] = ()
    levels: tuple[str, ...] = ()
    has_bound_thinking: bool = False
    command_level: str | None = None

    def extended(self, messages: Sequence[Outline]) -> "MessageEfforts":
        indexes, levels = list(self.indexes), list(self.levels)
        has_bound_thinking, command_level = self.has_bound_thinking, self.command_level
        for index, message in enumerate(messages, self.message_count):
            if message.role == "user":
                command_level = _find_command_level(message) or command_level
            elif message.role == "system":
                if level := _get_effort(message.output_config):
                    indexes.append(index)
                    levels.append(level[:20])
            elif indexes and not has_bound_thinking:
                has_bound_thinking = any(block.type in THINKING for block in message.blocks)
        message_count = self.message_count + len(messages)
        return MessageEfforts(
            message_count, tuple(indexes), tuple(levels), has_bound_thinking, command_level
        )


def read_message_efforts(request: Request) -> RequestedEfforts:
    summary = request.history.summary(MessageEfforts)
    return RequestedEfforts(
        get_top_level_effort(request),
        summary.levels,
        summary.has_bound_thinking,
        summary.command_level,
    )


def get_top_level_effort(request: Request) -> str | None:
    return _get_effort(request.get("output_config"))


def _get_effort(output_config: object) -> str | None:
    level = string_at(output_config, "effort") if isinstance(output_config, dict) else ""
    return level or None


def _find_command_level(message: Outline) -> str | None:
    for block in reversed(message.blocks):
        if block.text and (match := _EFFORT_COMMAND.match(memoryview(block.text))):
            return match[1].decode()
    return None
