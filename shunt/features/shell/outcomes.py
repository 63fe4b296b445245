"""Whether a shell command failed, and a fingerprint of its error."""

import re
import zlib

from shunt.features.call_kinds import CallKind, Check, checksum
from shunt.features.shell import failure_patterns as patterns
from shunt.features.shell.commands import CommandSummary
from shunt.features.shell.output import TIMEOUT_CODE, ShellOutput
from shunt.features.shell.program_actions import TEST_SCRIPT

_NOT_STARTED = (126, 127)
# By a time limit or a signal.
_STOPPED = (TIMEOUT_CODE, 130, 137, 143, -1)
_LAST_LINES_BYTES = 600
_MESSAGE_BYTES = 300
_PRINTED_STATUS = re.compile(rb"(?i)\b(?:exit|rc|status)[a-z _]{0,12}+[:=]? ?(\d{1,3})\b")
_VARYING = re.compile(
    rb"/(?:tmp|var/folders|private)/[^\s:'\"]*+|0x[0-9a-fA-F]++|\b[0-9a-f]{7,}+\b"
    rb"|(?<![A-Za-z_\d])\d[\d.]*+(?: ?m?s\b)?|[\s=_-]++"
)


def has_failed(command: CommandSummary, output: ShellOutput, *, flagged: bool) -> bool:
    """`flagged` is the client's error flag."""
    text = output.text
    if output.is_running:
        return False
    if (flagged or output.exit_code) and not _only_answered_no(command, output):
        return True
    if not text:
        return False
    if _printed_status(command, text):
        return True
    status_is_unknown = command.hides_status or output.exit_code is None
    if command.kind is CallKind.CHECK:
        # A script can print that it failed and still exit with 0.
        is_script = command.check is not None and command.check.label == TEST_SCRIPT
        return _check_failed(text, trust_exit_code=not (status_is_unknown or is_script))
    prints_own_text = command.runs_program and not command.prints_files
    if prints_own_text and patterns.FAILED_VERDICT.last_line_in(
        _last_lines(text), unless=patterns.NONE_FAILED
    ):
        return True
    if not status_is_unknown and command.runs_program:
        return False
    if prints_own_text:
        end = _last_lines(text).partition(b"Exception ignored")[0]
        if patterns.CRASH.found_in(end):
            # `head` causes this one by closing the pipe.
            return b"BrokenPipeError" not in end
    if command.runs_program and patterns.NOT_STARTED.found_in(text[text.rfind(b"\n") + 1 :]):
        return True
    # The whole output is one error message, as from `cat missing | head`.
    is_one_line = len(text) < _MESSAGE_BYTES and b"\n" not in text.strip()
    return is_one_line and b": " in text and patterns.UTILITY_ERROR.found_in(text)


def _printed_status(command: CommandSummary, text: bytes) -> int | None:
    codes = _PRINTED_STATUS.findall(text) if command.prints_status else []
    return int(codes[-1]) if codes else None


def _only_answered_no(command: CommandSummary, output: ShellOutput) -> bool:
    if not command.codes_for_no:
        return False
    if output.exit_code is None:
        # Some clients then say just "Error".
        return b" " not in output.text
    last_line = output.text[output.text.rfind(b"\n") + 1 :]
    is_no = output.exit_code in command.codes_for_no
    return is_no and not patterns.UTILITY_ERROR.found_in(last_line)


def _check_failed(text: bytes, *, trust_exit_code: bool) -> bool:
    """The first of these that is there decides:

    1. a tool's own summary of failure: failed
    2. an exit code of 0 that can be trusted, or a tool's own summary of success: not failed
    3. a tally, such as "Failed: 2" or "Failed: 0": as it says
    4. an error at the very end, or on any line but a passing test's or a remark's: failed
    """
    if patterns.FAILED_SUMMARY.found_in(text):
        return True
    if trust_exit_code or patterns.PASSED_SUMMARY.found_in(text):
        return False
    if patterns.SOME_FAILED.found_in(text):
        return True
    if patterns.NONE_FAILED.found_in(text):
        return False
    return patterns.FAILED_ENDING.found_in(text) or bool(
        patterns.FAILED_CHECK.last_line_in(text, unless=patterns.HARMLESS_LINE)
    )


def _last_lines(text: bytes) -> bytes:
    return text[text.rfind(b"\n", 0, -_LAST_LINES_BYTES) + 1 :]


def reached_verdict(command: CommandSummary, output: ShellOutput, *, failed: bool) -> bool:
    """False for a check that is running, was stopped, never started, or hid its result."""
    if output.is_running:
        return False
    if not failed:
        return _shows_pass(command, output)
    if output.exit_code in _NOT_STARTED:
        return False
    was_cut_short = output.exit_code in _STOPPED or patterns.NOT_STARTED.found_in(
        _last_lines(output.text)
    )
    return not was_cut_short or patterns.TESTS_RAN.found_in(output.text)


def _shows_pass(command: CommandSummary, output: ShellOutput) -> bool:
    """A test runner says when it passes, so finding no failure in its words is not enough."""
    text = output.text
    if not command.runs_tests or not (command.hides_status or output.exit_code is None):
        return True
    if patterns.PASSED_SUMMARY.found_in(text) or patterns.NONE_FAILED.found_in(text):
        return True
    if command.may_drop_summary:
        return False
    return not text or _printed_status(command, text) == 0 or patterns.SUCCESS.found_in(text)


def check_in_output(output: ShellOutput) -> Check | None:
    """The check whose summary ends this output of an unknown command."""
    end = _last_lines(output.text)
    for runner, summary in patterns.RUNNER_SUMMARIES.items():
        if summary.found_in(end):
            return Check(f"`{runner}`", (checksum(runner),))
    return None


def error_fingerprint(text: bytes) -> int:
    """Goes by the last line that names an error, which most cuts of the output keep."""
    if not text:
        return 0
    for lines in (patterns.ERROR_LINE, patterns.ANY_LINE):
        if line := lines.last_line_in(text, unless=patterns.CLOSING_LINE):
            return zlib.crc32(_VARYING.sub(b"", line[:_MESSAGE_BYTES]))
    return 0
