"""What a whole shell command does, from the programs that it runs."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from cachetools import FIFOCache
from msgspec import Struct

from shunt.features.call_kinds import CallKind, Check
from shunt.features.shell import programs
from shunt.features.shell.program_actions import (
    OTHER,
    READ,
    TEST_SCRIPT,
    Action,
    action_of,
    script_action,
)
from shunt.features.shell.syntax import SimpleCommand, parse_script
from shunt.features.shell.temp_paths import are_temporary
from shunt.features.shell.wrappers import program_name, skip_flags, unwrap
from shunt.features.text_ends import excerpt_of

_MAX_NESTED_SCRIPTS = 4
_COMMAND_FLAG = re.compile(r"-[a-z]{0,4}c")
_SHELL_VALUE_FLAGS = frozenset(("-o", "-eo", "-euo"))
_FILE_PRINTERS = frozenset(("cat", "tail", "head", "sed", "grep", "rg"))
# A command that does several things has the strongest of their kinds.
_STRENGTH = {CallKind.READ: 0, CallKind.OTHER: 1, CallKind.EDIT: 2, CallKind.CHECK: 3}


class CommandSummary(NamedTuple):
    kind: CallKind
    # Whether it changes the project. Removing files and writing temporary ones do not count.
    edits: bool = False
    # Of the checks that it waits for, the last that runs tests, or else the last.
    check: Check | None = None
    # The start of the part that gives it its kind, on one line.
    text: str = ""
    # Whether it runs anything but the utilities that read and edit files.
    runs_program: bool = False
    # Whether a program's exit code can be lost, as in `x | tail` and `x; echo done`.
    hides_status: bool = False
    # The exit codes that only mean "no", as 1 does from `grep`.
    codes_for_no: tuple[int, ...] = ()
    # Whether it also prints files, which may quote errors.
    prints_files: bool = False
    # Whether it prints a program's exit code, as in `x; echo "exit: $?"`.
    prints_status: bool = False
    # Whether `check` is a test runner. A script is none: it can word its results in any way.
    runs_tests: bool = False
    # Whether the check's closing summary may be filtered out, as in `pytest | head`.
    may_drop_summary: bool = False


class _Step(Struct, gc=False):
    command: SimpleCommand
    name: str
    kind: CallKind
    check: Check | None
    runs_tests: bool
    edits: bool
    is_program: bool
    # Whether its input is the previous command's output.
    is_piped: bool


# Keyed by hash, so that it holds no commands.
_summaries: FIFOCache[int, CommandSummary] = FIFOCache(2048)


def summarize_command(script: str) -> CommandSummary:
    key = hash(script)
    if (summary := _summaries.get(key)) is None:
        summary = _summaries[key] = _summarize(script)
    return summary


def _summarize(script: str) -> CommandSummary:
    steps = _steps_in(script)
    working = [s for s in steps if s.name not in programs.NEUTRAL or s.kind is CallKind.EDIT]
    if not working:
        shows_variable = "$" in script and any(step.name in ("echo", "printf") for step in steps)
        kind = CallKind.READ if shows_variable else CallKind.OTHER
        return CommandSummary(kind, text=excerpt_of(script))
    main = max(working, key=lambda step: _STRENGTH[step.kind])
    checking = _main_check(steps) if main.kind is CallKind.CHECK else None
    check = checking.check if checking else None
    shown = (checking or main).command
    first_program = next((index for index, step in enumerate(steps) if step.is_program), None)
    from_program = [] if first_program is None else steps[first_program:]
    return CommandSummary(
        kind=main.kind,
        edits=any(step.edits for step in working),
        check=check,
        text=excerpt_of(" > ".join([" ".join(shown.words), *shown.outputs])),
        runs_program=bool(from_program),
        hides_status=any(step.command.operator != "&&" for step in from_program[:-1]),
        codes_for_no=_codes_for_no(steps),
        prints_files=bool(from_program) and _prints_files(steps),
        prints_status=_prints_status(from_program),
        runs_tests=bool(checking and checking.runs_tests and check and check.label != TEST_SCRIPT),
        may_drop_summary=checking is not None and _may_drop_summary(checking, steps),
    )


def _steps_in(script: str) -> list[_Step]:
    steps = []
    is_piped = follows_program = in_temp_folder = False
    for command in _commands_in(script):
        name = program_name(command.words[0]) if command.words else ":"
        if name.startswith("$("):
            name = ":"
        follows_program &= is_piped
        only_passes_on = name in programs.NEUTRAL or (name == "tee" and follows_program)
        kind, check, fixes, runs_tests, is_scratch = (
            READ if only_passes_on else _action(name, command)
        )
        edits = fixes or (kind is CallKind.EDIT and not is_scratch)
        is_program = kind is not CallKind.READ and name not in programs.PROGRAMS
        follows_program |= is_program
        if command.outputs and not check and _saves_file(command, follows_program):
            kind = CallKind.EDIT
            edits |= not all(_is_temporary(path, in_temp_folder) for path in command.outputs)
        if name == "cd":
            in_temp_folder = _is_temporary(f"{command.words[-1]}/file", in_temp_folder)
        steps.append(_Step(command, name, kind, check, runs_tests, edits, is_program, is_piped))
        is_piped = command.operator == "|"
    return steps


def _commands_in(script: str) -> Iterator[SimpleCommand]:
    """Each command without its wrappers. A shell is replaced by the script that it is given."""
    pending = parse_script(script)[::-1]
    nested = 0
    while pending:
        command = pending.pop()
        if command.words:
            command.words = unwrap(command.words)
        if nested < _MAX_NESTED_SCRIPTS and (inner := _inner_script(command)):
            nested += 1
            if commands := parse_script(inner):
                commands[-1].operator = command.operator
                commands[-1].outputs += command.outputs
                commands[-1].redirects_stderr |= command.redirects_stderr
                pending += reversed(commands)
        else:
            yield command


def _inner_script(command: SimpleCommand) -> str:
    name = command.words[0].rpartition("/")[2] if command.words else ""
    if name not in programs.SHELLS and name not in ("su", "eval"):
        return ""
    arguments = command.words[1:]
    if name == "eval":
        return " ".join(arguments)
    for flag, script in pairwise(arguments):
        if _COMMAND_FLAG.fullmatch(flag):
            return script
    return "" if skip_flags(arguments, _SHELL_VALUE_FLAGS) else command.stdin


def _action(name: str, command: SimpleCommand) -> Action:
    if name not in programs.SHELLS:
        return action_of(command.words, command.stdin)
    script = skip_flags(command.words[1:], _SHELL_VALUE_FLAGS)
    if command.words[1:2] == ["-n"]:
        return action_of(["shellcheck", *script])
    return script_action(script) if script else OTHER


def _saves_file(command: SimpleCommand, follows_program: bool) -> bool:
    """Keeping a program's log or its process id is part of running it, and no edit."""
    if follows_program and command.redirects_stderr:
        return False
    kept = (".log", "pid") if follows_program else ("pid",)
    return not all(name.endswith(kept) for name in command.outputs)


def _is_temporary(path: str, in_temp_folder: bool) -> bool:
    is_inside = in_temp_folder and not path.startswith(("/", "~", "$", "-", ".."))
    return is_inside or are_temporary([path])


def _main_check(steps: list[_Step]) -> _Step | None:
    last = None
    is_awaited = is_background = False
    for step in reversed(steps):
        is_awaited |= step.name == "wait"
        if step.command.operator in ("&", ";"):
            is_background = step.command.operator == "&" and not is_awaited
        if step.check and not is_background:
            if step.runs_tests:
                return step
            last = last or step
    return last


def _may_drop_summary(checking: _Step, steps: list[_Step]) -> bool:
    if checking.command.operator != "|":
        return False
    return any(step.is_piped and step.name in ("head", "grep", "rg", "wc") for step in steps)


def _codes_for_no(steps: list[_Step]) -> tuple[int, ...]:
    """Looks at the last chain of `&&`, any link of which can give the exit code."""
    for index, step in enumerate(reversed(steps)):
        if index and step.command.operator == "|":
            continue
        if index and step.command.operator != "&&":
            break
        name = step.name
        if name == "git":
            name = " ".join([name, *skip_flags(step.command.words[1:], programs.VALUE_FLAGS)[:1]])
        if name in programs.PREDICATES:
            # `xargs` exits with 123 when its command exits with 1.
            return 1, 123
        # With stderr redirected, it is asking whether a file exists.
        if name in ("ls", "cat") and step.command.redirects_stderr:
            return 1, 2
        if step.is_program:
            break
    return ()


def _prints_files(steps: list[_Step]) -> bool:
    """A log that the same command wrote does not count."""
    written = {name for step in steps for name in step.command.outputs}
    return any(
        step.name in _FILE_PRINTERS
        and not (step.is_piped or step.command.outputs)
        and written.isdisjoint(step.command.words)
        for step in steps
    )


def _prints_status(steps: list[_Step]) -> bool:
    for index in range(len(steps) - 1, 0, -1):
        if steps[index].name == "echo" and "$?" in "".join(steps[index].command.words):
            return steps[index - 1].is_program and steps[index - 1].name not in programs.PREDICATES
    return False
