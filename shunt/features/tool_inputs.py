"""Which tools run shell commands or edit files, and where their input holds the command."""

import re
import shlex

from msgspec import Raw, Struct

from shunt.features.call_kinds import kinds_by_name
from shunt.features.text_ends import is_list, string_ends, text_ends, unescape
from shunt.wire import jsonio

_END_BYTES = 4096
_MAX_WORDS = 200
_MAX_SCRIPT_COMMANDS = 8
_ABSENT = Raw(b"")


# All names are in lower case.
SHELL_TOOLS = frozenset(
    (
        *("bash", "shell", "sh", "exec_command", "shell_command", "local_shell", "container.exec"),
        *("execute_bash", "execute_command", "run_command", "run_shell_command", "bash_command"),
        *("terminal", "run_terminal_cmd", "run_in_terminal", "exec", "powershell"),
    )
)
# These return more output of a command that an earlier call started.
POLLING_TOOLS = frozenset(("write_stdin", "wait", "bashoutput", "taskoutput"))
# These view or edit, as their `command` says.
EDITOR_TOOLS = frozenset(("str_replace_editor", "str_replace_based_edit_tool", "file_editor"))
# Tools of other agents, for names that `tool_semantics` does not have.
TOOL_KINDS = kinds_by_name(
    read="list find view read_file read_many_files list_dir list_directory list_files grep_files"
    " grep_search file_search search_files search_file_content codebase_search codesearch"
    " web_search web_fetch web__run lsp toolsearch",
    edit="patch write_file edit_file create_file delete_file replace str_replace write_to_file"
    " replace_in_file apply_diff search_replace",
    plan="todoread todo_write write_todos task_tracker think",
)

_OPEN_STRING = "|".join(rf"{quote}(?:[^{quote}\\]++|\\.)*+" for quote in "\"'`")
_SCRIPT_COMMAND = re.compile(rf"""\b(?:cmd|command)["']?: ?({_OPEN_STRING})""", re.DOTALL)
_SCRIPT_TOOL = re.compile(r"\btools\.(\w++)\(")


class ToolInput(Struct, gc=False):
    command: Raw = _ABSENT
    cmd: Raw = _ABSENT
    keystrokes: Raw = _ABSENT
    # The text given to a Codex tool that takes no JSON.
    input: Raw = _ABSENT
    run_in_background: object = None


def read_input(raw: Raw) -> ToolInput:
    found: ToolInput | None = jsonio.decode_or(raw, ToolInput, None)
    return found or ToolInput(input=raw)


def command_in(given: ToolInput) -> str:
    """The ends of the command, whether it is given as a string or as a list of words."""
    raw = given.command or given.cmd or given.keystrokes
    if not is_list(raw):
        return string_ends(raw, _END_BYTES, _END_BYTES)
    words = jsonio.decode_or(raw, list[Raw], [])[:_MAX_WORDS]
    line = shlex.join(string_ends(word, _END_BYTES // 2, _END_BYTES // 2) for word in words)
    return text_ends(line, _END_BYTES, _END_BYTES)


def read_script(given: ToolInput) -> tuple[str, list[str]]:
    """The shell commands in a script of Codex's `exec` tool, and the tools that it calls."""
    script = string_ends(given.input, _END_BYTES, _END_BYTES)
    tools = _SCRIPT_TOOL.findall(script)
    if "*** Begin Patch" in script:
        tools.append("apply_patch")
    if SHELL_TOOLS.isdisjoint(tools):
        return "", tools
    found = _SCRIPT_COMMAND.findall(script)[:_MAX_SCRIPT_COMMANDS]
    return "\n".join(_string_value(literal[1:]) for literal in found), tools


def _string_value(literal: str) -> str:
    """Rewrites a JavaScript string's escapes as JSON's, and decodes those."""
    pieces = [
        piece.replace("\\'", "'").replace("\\`", "`").replace("\\$", "$").replace('\\"', '"')
        for piece in literal.split("\\\\")
    ]
    return unescape("\\\\".join(pieces).replace('"', '\\"').encode(errors="replace"))
