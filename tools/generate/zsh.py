"""The completion function for zsh, as a file for `$fpath`."""

import re
import shlex
from collections.abc import Iterator

from tools.generate.commands import NOTICE, Command, Parameter

_IDS = """\
_shunt_ids() {
  local -a ids expl
  # Unquoted twice: as the user typed it, and as _arguments stores it.
  local config=${(Q)${(Q)opt_args[--config]}}
  ids=(${(f)"$(command shunt __ids $1 "$config" 2>/dev/null)"})
  _wanted models expl 'model id' compadd -a ids
}
"""
_ACTIONS = {
    "nothing": " ",
    "files": "_files",
    "folders": "_files -/",
    "routers": "{_shunt_ids routers}",
    "targets": "{_shunt_ids targets}",
}


def script(root: Command) -> str:
    functions = ["\n".join(_function(command)) for command in root.walk()]
    return "\n".join(["#compdef shunt", f"# {NOTICE}", "", _IDS, *functions, '_shunt_main "$@"\n'])


def _function(command: Command) -> Iterator[str]:
    specs = [_option(option, flag) for option in command.options for flag in option.flags]
    if command.children:
        specs += ["1: :->command", "*:: :->rest"]
    elif argument := command.argument:
        specs.append(("*" if argument.repeats else "1") + _value(argument))
    yield f"{_name(command)}() {{"
    yield "  local context state state_descr line"
    yield "  local -A opt_args"
    yield " \\\n    ".join(["  _arguments", *map(shlex.quote, specs)]) + " && return"
    if command.children:
        yield from _dispatch(command.children)
    yield "}\n"


def _dispatch(children: list[Command]) -> Iterator[str]:
    yield "  local -a subcommands=("
    yield from (f"    {shlex.quote(f'{child.name}:{child.summary}')}" for child in children)
    yield "  )"
    yield "  case $state:$words[1] in"
    yield "    command:*) _describe command subcommands ;;"
    yield from (f"    rest:{child.name}) {_name(child)} ;;" for child in children)
    yield "    *) return 1 ;;"
    yield "  esac"


def _name(command: Command) -> str:
    # zsh itself defines `_shunt`, as this whole file.
    return "_shunt_" + ("_".join(command.path[1:]) or "main")


def _option(option: Parameter, flag: str) -> str:
    described = f"[{_escaped(option.help)}]"
    if not option.metavar:
        return flag + described
    return flag + ("=" if flag.startswith("--") else "+") + described + _value(option)


def _value(parameter: Parameter) -> str:
    action = (
        f"({' '.join(parameter.choices)})" if parameter.choices else _ACTIONS[parameter.value_kind]
    )
    return f":{_escaped(parameter.metavar)}:{action}"


def _escaped(text: str) -> str:
    return re.sub(r"[][:\\]", r"\\\g<0>", text)
