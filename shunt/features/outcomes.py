"""How a tool call ended: it was ok, it failed, or it was declined and so says nothing."""

import re
from enum import StrEnum

from msgspec import Raw

from shunt.features.text_ends import is_list, string_ends
from shunt.wire import jsonio
from shunt.wire.message import NO_RESULT
from shunt.wire.outline import Block


class ToolOutcome(StrEnum):
    OK = "ok"
    FAILED = "failed"
    # A person or a permission rule refused it, or it was interrupted or skipped.
    DECLINED = "declined"


_CLAUDE_CODE = (
    r"The user doesn't want to",
    r"Permission (?:for this|to use) ",
    r"\[Tool call ",
    r"(?:Exit code \d+\n)?\[Request interrupted",
    r"<tool_use_error>(?:Sibling tool call errored|Cancelled: )",
    # Under `claude -p`, where nobody is there to approve.
    r"Claude requested permissions to ",
    r"This command requires approval",
    r"This \w+ command contains multiple operations\. The following parts? requires? approval",
    r"\w+ in '[^\n]*' needs approval\.",
)
_CODEX = (
    r"(?:Script failed\n(?s:.*))?(?:exec command|patch) rejected by user",
    r"patch rejected: [^\n]*rejected by user",
    r"(?:Wall time: [^\n]*\n)?aborted by user",
    r'\w+ failed[^\n]*Rejected\(\\?"[^"]*(?:rejected by user|approval request failed)',
    r"user (?:rejected|cancelled) MCP tool call",
)
OPENCODE_REFUSAL = (
    r"The user (?:rejected permission|declined this tool call|has specified a rule which)"
)
_OPENCODE_AND_PI = (
    r"(?:Tool execution|Operation) aborted\Z",
    r"\[Tool execution was interrupted\]",
    r"No result provided\Z",
    OPENCODE_REFUSAL,
)
# The last is what shunt itself puts after a call that an OpenAI client left unanswered.
_DECLINED = re.compile("|".join((*_CLAUDE_CODE, *_CODEX, *_OPENCODE_AND_PI, re.escape(NO_RESULT))))
# How the errors of opencode and pi begin, for the APIs that have no flag.
_ERROR_START = re.compile(
    r"File not found: |Could not find oldString|Found multiple matches for oldString"
    r"|The arguments provided to the tool are invalid|The \w+ tool was called with invalid"
    r"|E(?:NOENT|ISDIR|ACCES): |Could not (?:edit file: |find (?:the exact text|edits\[))"
    r'|Found \d+ occurrences of |Validation failed for tool "|Tool \S+ not found\Z'
)
# What they put after a command's output. These match the end of the JSON, undecoded.
_COMMAND_END = re.compile(
    rb'(?:\\n|")(?:Command (?:exited with code [1-9]\d*|timed out after [\d.]+ seconds)'
    rb"|(?P<stopped>Command aborted|User aborted the command\\n</shell_metadata>))"
    rb'"[}\]\s]*\Z'
)
_END_BYTES = 64

_START_BYTES = 512
# Codex sends a script's status and its error as two parts.
_START_PARTS = 2


def outcome_of(result: Block, *, has_error_flags: bool) -> ToolOutcome:
    """Messages flags a declined call as an error. In OpenAI's APIs only the wording tells."""
    flagged = result.is_error is True
    if has_error_flags and not flagged:
        return ToolOutcome.OK
    start = _start_of(result.content)
    end = _COMMAND_END.search(memoryview(result.content)[-_END_BYTES:])
    if _DECLINED.match(start) or (end and end["stopped"]):
        return ToolOutcome.DECLINED
    return ToolOutcome.FAILED if flagged or end or _ERROR_START.match(start) else ToolOutcome.OK


def _start_of(content: Raw) -> str:
    if not is_list(content):
        return string_ends(content, _START_BYTES, 0)
    blocks: list[Block] = jsonio.decode_or(content, list[Block], [])
    return "\n".join(string_ends(block.text, _START_BYTES, 0) for block in blocks[:_START_PARTS])
