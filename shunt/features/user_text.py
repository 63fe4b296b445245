"""Telling what a person typed from what their client put into the same messages."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from shunt.features.text_ends import text_ends
from shunt.wire import jsonio
from shunt.wire.message import FIRST_MESSAGE, NO_RESULT
from shunt.wire.outline import Outline

# Only the ends of a text that fits no model's window are read, since each copy of it is costly.
_END_CHARS = 4 * 1024 * 1024
_REMINDER = re.compile(
    r"<system-reminder>(?:[^<]++|<(?!/system-reminder>))*+(?:</system-reminder>)?"
)
_INTERRUPTIONS = ("[Request interrupted by user", "<turn_aborted>")
_SUMMARIES = (
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
    "The conversation history before this point was compacted",
)
_COMMAND = ("<command-name>", "<command-message>")
# It comes before a slash command that ran in the client, and asks nothing of the model.
_CAVEATS = ("<local-command-caveat>", "Caveat: The messages below")
# Codex's editor extension puts the open files and the selection before the prompt.
_IDE = ("# Context from my IDE setup", "# Files mentioned by the user")
_IDE_REQUEST = "## My request for Codex:"
_SIDE_QUESTION = "<system-reminder>This is a side question"
_QUEUED = re.compile(r"(?:<system-reminder>\s*+)?The user sent a new message while you were .*+\n")
_AFTER_QUEUED = re.compile(r"\n\n(?:This is how Claude Code|IMPORTANT: After)|</system-reminder>")
_INSERTED = re.compile(
    "|".join(
        (
            # Clients wrap their own text in tags with names of several words.
            r"<[a-z]++[-_ ][\w -]*+>(?s:.*)>\Z",
            r"<(?!pasted_)(?P<tag>[a-z]++[-_][\w-]++) [^>]*+>(?s:.*)</(?P=tag)>\Z",
            r"<(?:task-notification|local-command-|bash-|ide_|environment_context|subagent_)",
            r"<(?:skill|file|path)>(?s:.*)>\Z|</?image\b[^>]*+>\Z",
            # Claude Code
            r"Base directory for this skill:",
            r"[\w:]++ hook (?:feedback|blocking error|additional context|success)",
            r"Caveat: The messages below",
            r"\[Plan written by Claude",
            r"The user stepped away|\[SUGGESTION MODE|You are now acting as the memory extraction",
            r"(?:The|Another|A) [\w -]{1,60} sent a (?:new )?message while you were working",
            r"Continue from where you left off\.\Z",
            r"Output token limit hit",
            r"Tool loaded\.",
            r"\[Image[: ][^\]]*+\]\Z",
            r"Your task is to create a detailed summary|CRITICAL: Respond with TEXT ONLY",
            # Codex
            r"# AGENTS\.md instructions",
            r"Approved command prefix",
            r"Warning: apply_patch was requested",
            r"You are performing a CONTEXT CHECKPOINT",
            # opencode
            r"Called the \w+ tool with",
            r"Continue if you have next steps, or stop",
            r"Here is the conversation so far:\s++<conversation>",
            # shunt's own converters
            *map(re.escape, (FIRST_MESSAGE, NO_RESULT)),
        )
    )
)
# Reminders also quote files and the output of hooks, so a notice counts only as the opening.
_PLAN_NOTICE = re.compile(
    r"\s*+(?:<system-reminder>\s*+)?"
    r"(?:(?P<on>Plan mode (?:is|still) active|## Re-entering Plan Mode|# Plan Mode - System)"
    r"|## Exited Plan Mode|Your operational mode has changed from plan to build)"
)
# A system message joins several notices and such quotes, so there it must begin a paragraph.
_LATER_PLAN_NOTICE = re.compile(
    r"\n\n(?:(?P<on>Plan mode (?:is|still) active\.?(?: |\Z))|## Exited Plan Mode(?:\n|\Z))"
)
_PLAN_WORDS = ("Plan ", "collaboration_mode", "plan to b")
_CODEX_MODE = re.compile(r"\s*+<collaboration_mode>\s*+(?P<on># Plan Mode)?")


class UserText(NamedTuple):
    """What one user message shows of the person's input."""

    # The last thing that the person typed in it.
    prompt: str = ""
    interrupted: bool = False
    # It holds the summary that replaced the earlier history.
    summary: bool = False
    # What the person typed while the agent was working.
    queued: str = ""


def read_user_text(message: Outline, *, beside_results: bool) -> UserText:
    """Claude Code puts a prompt `beside_results` of calls only after an interruption."""
    prompt, interrupted, summary, queued, previous = "", False, False, "", ""
    for whole in _texts(message):
        if whole.startswith(_SIDE_QUESTION):
            return UserText()
        if heading := _QUEUED.match(whole):
            queued = _AFTER_QUEUED.split(whole[heading.end() :], maxsplit=1)[0].strip()
            continue
        if not (text := without_reminders(whole)):
            continue
        if text.startswith(_INTERRUPTIONS):
            prompt, interrupted, queued = _after_marker(text), True, ""
        elif text.startswith(_SUMMARIES):
            prompt, summary = "", True
        elif text.startswith(_COMMAND) and previous.startswith(_CAVEATS):
            text = ""
        elif text.startswith(_COMMAND):
            prompt = _section(text, "command-args") or _section(text, "command-name")
        # The text after a slash command is that command's file.
        elif not (previous.startswith(_COMMAND) or _INSERTED.match(text)):
            prompt = text.rpartition(_IDE_REQUEST)[2].strip() if text.startswith(_IDE) else text
        previous = text
    prompt = "" if beside_results and not interrupted else prompt
    return UserText(prompt, interrupted, summary, queued)


def plan_mode_in(message: Outline) -> bool | None:
    """Whether the client says here that plan mode is on. None if it says nothing about that."""
    # Every message of a history gets here, and few need decoding.
    if isinstance(message.content, str):
        may_say = any(word in message.content for word in _PLAN_WORDS)
    else:
        written = b"".join([bytes(block.text) for block in message.content])
        may_say = any(word.encode() in written for word in _PLAN_WORDS)
    if not may_say:
        return None
    mode = None
    for text in _texts(message):
        # One that begins in the middle of a line is being quoted.
        reminders = (
            m[0] for m in _REMINDER.finditer(text) if text[m.start() - 1 : m.start()] in "\n>"
        )
        found = [_CODEX_MODE.match(text), *map(_PLAN_NOTICE.match, reminders)]
        if message.role == "system":
            found = [_PLAN_NOTICE.match(text), *found, *_LATER_PLAN_NOTICE.finditer(text)]
        if last := next(filter(None, reversed(found)), None):
            mode = bool(last["on"])
    return mode


def without_reminders(text: str) -> str:
    """The text without the `<system-reminder>` sections that the client put into it."""
    return (_REMINDER.sub("", text) if "<system-reminder>" in text else text).strip()


def _texts(message: Outline) -> Iterator[str]:
    if isinstance(message.content, str):
        yield text_ends(message.content, _END_CHARS, _END_CHARS)
    for block in message.blocks:
        if block.type == "text":
            yield text_ends(jsonio.decode_or(block.text, str, ""), _END_CHARS, _END_CHARS)


def _after_marker(text: str) -> str:
    """What follows an interruption's marker in the same block."""
    return text.partition("]" if text[0] == "[" else "</turn_aborted>")[2].strip()


def _section(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()
