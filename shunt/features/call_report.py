"""What one tool call did and how it ended, for any client."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Raw

from shunt.features import tool_inputs
from shunt.features.call_kinds import CallKind, Check
from shunt.features.outcomes import OPENCODE_REFUSAL, ToolOutcome, outcome_of
from shunt.features.shell import outcomes as shell_outcomes
from shunt.features.shell.commands import CommandSummary, summarize_command
from shunt.features.shell.output import read_output
from shunt.features.text_ends import LONG_LIST_BYTES, content_ends, string_ends
from shunt.wire.outline import Block

_HEAD_BYTES = 1024
_TAIL_BYTES = 3072
_MESSAGE_BYTES = 256
_CATEGORIES = {"observe": CallKind.READ, "mutate": CallKind.EDIT, "plan": CallKind.PLAN}
# How tools other than shells begin an error, in clients that set no flag.
_ERROR_OPENINGS = ("Error: ", "ERROR:", "<tool_use_error>", "apply_patch verification failed")
# Refusals that `outcome_of` takes for errors.
_REFUSAL = re.compile(
    r"(?:<tool_use_error>|Error: )?(?:"
    # Claude Code's rule for edits. Breaking it says nothing about the task, and one read fixes it.
    r"File has (?:not been read yet|been modified since read)"
    # Claude Code's hooks.
    r"|(?:Hook )?PreToolUse:\S++ (?:hook|denied)|\S++ operation blocked by hook"
    # With a prefix, which `outcome_of` does not allow.
    rf"|{OPENCODE_REFUSAL})"
)
_STOPPED_IN_OPENCODE = "\nUser aborted the command\n</shell_metadata>"
_UNKNOWN_COMMAND = CommandSummary(CallKind.OTHER, runs_program=True)
_BACKGROUND_COMMAND = CommandSummary(CallKind.READ, runs_program=True)


class CallReport(NamedTuple):
    kind: CallKind
    outcome: ToolOutcome
    # Whether it changes the project's files, which a check can do too. False if it was declined,
    # and for scratch work in a shell: writing temporary files, and `rm`.
    edits: bool
    # Set only if a check reached a verdict.
    check: Check | None
    # A checksum of what a failure says, without its times, counts and addresses; else 0.
    error: int
    # The start of the shell command's relevant part. It is the user's text: never store it.
    command: str


_SUCCESSES = {
    kind: CallReport(kind, ToolOutcome.OK, kind is CallKind.EDIT, None, 0, "") for kind in CallKind
}


def report_call(
    call: Block, result: Block, categories: Mapping[str, str], *, has_error_flags: bool
) -> CallReport:
    """`categories` is `ToolSemantics.categories()`. Only the ends of a long text are read."""
    name = call.name.lower()
    category = categories.get(name)
    if name in tool_inputs.POLLING_TOOLS and category in (None, "observe"):
        command = _BACKGROUND_COMMAND if category else _UNKNOWN_COMMAND
        return _report_command(command, result, has_error_flags)
    if category:
        kind = _CATEGORIES.get(category, CallKind.OTHER)
    elif name in tool_inputs.SHELL_TOOLS:
        return _report_shell_tool(call, result, categories, has_error_flags)
    elif name in tool_inputs.EDITOR_TOOLS:
        action = string_ends(tool_inputs.read_input(call.input).command, 16, 16)
        kind = CallKind.READ if action == "view" else CallKind.EDIT
    else:
        kind = tool_inputs.TOOL_KINDS.get(name, CallKind.OTHER)
    # opencode turns a malformed call into one of this tool, and flags no error.
    return _report_tool(kind, result, has_error_flags and name != "invalid")


def _flagged_outcome(result: Block, text: str, has_error_flags: bool) -> ToolOutcome:
    """Like `outcome_of`, with more refusals and no pass over the whole of a long list of blocks."""
    if (result.is_error is True or not has_error_flags) and _REFUSAL.match(text):
        return ToolOutcome.DECLINED
    if len(result.content) > LONG_LIST_BYTES:
        start = json.dumps(content_ends(result.content, _HEAD_BYTES, 1))
        result = Block(is_error=result.is_error, content=Raw(start.encode()))
    return outcome_of(result, has_error_flags=has_error_flags)


def _report_tool(kind: CallKind, result: Block, has_error_flags: bool) -> CallReport:
    if has_error_flags and result.is_error is not True:
        return _SUCCESSES[kind]
    text = content_ends(result.content, _MESSAGE_BYTES, _MESSAGE_BYTES)
    outcome = _flagged_outcome(result, text, has_error_flags)
    if outcome is ToolOutcome.DECLINED:
        return CallReport(kind, outcome, False, None, 0, "")
    if outcome is ToolOutcome.OK and not text.startswith(_ERROR_OPENINGS):
        return _SUCCESSES[kind]
    error = shell_outcomes.error_fingerprint(text.encode(errors="replace"))
    return CallReport(kind, ToolOutcome.FAILED, False, None, error, "")


def _report_shell_tool(
    call: Block, result: Block, categories: Mapping[str, str], has_error_flags: bool
) -> CallReport:
    given = tool_inputs.read_input(call.input)
    script = tool_inputs.command_in(given)
    kinds: set[CallKind | None] = set()
    if not script:
        script, tools = tool_inputs.read_script(given)
        kinds = {
            _CATEGORIES.get(categories.get(tool, "")) or tool_inputs.TOOL_KINDS.get(tool)
            for tool in map(str.lower, tools)
        }
    command = summarize_command(script) if script else _UNKNOWN_COMMAND
    if CallKind.EDIT in kinds:
        kind = CallKind.CHECK if command.kind is CallKind.CHECK else CallKind.EDIT
        command = command._replace(kind=kind, edits=True)
    elif not script and len(kinds) == 1 and (only := kinds.pop()):
        command = CommandSummary(only)
    if given.run_in_background is True:
        command = command._replace(check=None)
    return _report_command(command, result, has_error_flags)


def _report_command(command: CommandSummary, result: Block, has_error_flags: bool) -> CallReport:
    text = content_ends(result.content, _HEAD_BYTES, _TAIL_BYTES)
    outcome = _flagged_outcome(result, text, has_error_flags)
    if outcome is ToolOutcome.DECLINED or text.endswith(_STOPPED_IN_OPENCODE):
        return CallReport(command.kind, ToolOutcome.DECLINED, False, None, 0, command.text)
    flagged = outcome is ToolOutcome.FAILED
    output = read_output(text, is_error=result.is_error if has_error_flags else None)
    is_unknown = command is _UNKNOWN_COMMAND or command is _BACKGROUND_COMMAND
    if is_unknown and (polled := shell_outcomes.check_in_output(output)):
        command = command._replace(kind=CallKind.CHECK, check=polled)
    failed = shell_outcomes.has_failed(command, output, flagged=flagged)
    check = command.check
    if check and not shell_outcomes.reached_verdict(command, output, failed=failed):
        check = None
    error = shell_outcomes.error_fingerprint(output.text) if failed else 0
    outcome = ToolOutcome.FAILED if failed else ToolOutcome.OK
    return CallReport(command.kind, outcome, command.edits, check, error, command.text)
