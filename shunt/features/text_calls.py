"""Agents with no tool calls: a reply's text holds the command, and a user message its output."""

import re

from shunt.features.text_ends import string_ends
from shunt.wire import jsonio
from shunt.wire.outline import Block, Outline

FENCED_COMMAND = re.compile(r"^```\w{0,20}bash\w{0,20} *+\n(.*?)(?:\n```|\Z)", re.M | re.S)

# How mini-swe-agent, SWE-agent, OpenHands and Terminus begin such a message.
_OBSERVATIONS = (
    *("<returncode>", "OBSERVATION:", "EXECUTION RESULT of"),
    *("New Terminal Output:", "Current Terminal Screen:"),
)
_RAW_OBSERVATIONS = tuple(f'"{opening}'.encode() for opening in _OBSERVATIONS)
_OPENING_BYTES = max(map(len, _RAW_OBSERVATIONS))
_END_BYTES = 8192


def is_observation(message: Outline) -> bool:
    if isinstance(message.content, str):
        return message.content.startswith(_OBSERVATIONS)
    opening = bytes(memoryview(message.content[0].text)[:_OPENING_BYTES])
    return opening.startswith(_RAW_OBSERVATIONS)


def as_call(reply: Outline, observation: Outline) -> tuple[Block, Block]:
    """The two messages as a call to a shell tool, and its result."""
    texts = (string_ends(block.text, _END_BYTES, _END_BYTES) for block in reply.blocks)
    text = reply.content if isinstance(reply.content, str) else "\n".join(texts)
    command = fenced[1] if (fenced := FENCED_COMMAND.search(text)) else ""
    given = observation.content
    output = jsonio.raw(given) if isinstance(given, str) else given[0].text
    return Block(name="bash", input=jsonio.raw({"command": command})), Block(content=output)
