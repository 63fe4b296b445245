"""The conversation as text, for a judge to read as data."""

from collections.abc import Iterable, Iterator

from shunt.features.outcomes import ToolOutcome, outcome_of
from shunt.features.user_text import without_reminders
from shunt.routing.turn import Turn
from shunt.wire import jsonio
from shunt.wire.jsonio import Json
from shunt.wire.message import text_of
from shunt.wire.outline import Block
from shunt.wire.request import blocks_of


def excerpt(turn: Turn, turns: int | None, chars: int) -> str:
    """The opening task, then the last `turns` turns, or else the latest human message."""
    messages = turn.messages
    opening, task = turn.features.first_prompt
    lines = [_line("user", clip(task, max(chars, 4000)))] if task else []
    if turns is None:
        latest, request = turn.features.latest_prompt
        if latest != opening:
            lines.append(_line("user", clip(request, chars)))
        return "\n".join(lines)
    start = len(messages)
    # Starting on an assistant message keeps each call with its result.
    while start > opening + 1 and turns:
        start -= 1
        turns -= messages[start].get("role") == "assistant"
    recent = quote(messages[start:], chars, has_error_flags=turn.features.calls.has_error_flags)
    return "\n".join([*lines, *recent])


def transcript(turn: Turn) -> str:
    return "\n".join(quote(turn.messages, has_error_flags=turn.features.calls.has_error_flags))


def quote(
    messages: Iterable[Json], chars: int | None = None, *, has_error_flags: bool = True
) -> Iterator[str]:
    """A line of JSON per message, so that no text can pass for the end of the quotation."""
    for message in messages:
        blocks = blocks_of(message.get("content"))
        parts = filter(None, (_describe(block, has_error_flags) for block in blocks))
        if message.get("role") != "system" and (text := "\n".join(parts)):
            yield _line(str(message.get("role")), clip(text, chars) if chars else text)


def clip(text: str, chars: int) -> str:
    """At most `chars` characters: a quarter of them from the start, the rest from the end."""
    if len(text) <= chars:
        return text
    gap = " [...] "
    head = chars // 4
    return text[:head] + gap + text[head + len(gap) - chars :]


def _describe(block: Json, has_error_flags: bool) -> str:
    match block.get("type"):
        case "text":
            return without_reminders(text_of([block]))
        case "tool_use":
            arguments = jsonio.raw(block.get("input"))
            return f"[calls {block.get('name')}] {bytes(arguments).decode()}"
        case "tool_result":
            content = block.get("content")
            result = Block(is_error=block.get("is_error"), content=jsonio.raw(content))
            outcome = outcome_of(result, has_error_flags=has_error_flags)
            return f"[{'result' if outcome is ToolOutcome.OK else outcome}] {text_of(content)}"
    return ""


def _line(role: str, text: str) -> str:
    return jsonio.encode({"role": role, "text": jsonio.printable(text)}).decode()
