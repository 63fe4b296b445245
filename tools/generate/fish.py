"""The completion script for fish."""

from collections.abc import Iterator

from tools.generate.commands import NOTICE, Command, Parameter

_HELPERS = """\
# Whether the line so far starts with this command. With --exactly, nothing may follow it.
function __shunt_in
    argparse exactly -- $argv
    set -l words shunt (commandline -opc)[2..]
    set -q _flag_exactly; or set words $words[1..(count $argv)]
    test "$words" = "$argv"
end

function __shunt_ids
    set -l words (commandline -opc | string replace -r -- '^--config=' '--config\\n')
    set -l config
    if set -l at (contains -i -- --config $words)
        set config $words[(math $at + 1)]
    end
    command shunt __ids $argv[1] $config 2>/dev/null
end

complete -c shunt -f\
"""
_VALUES = {
    "nothing": "-f",
    "files": "-F",
    "folders": "-f -a '(__fish_complete_directories)'",
    "routers": "-f -a '(__shunt_ids routers)'",
    "targets": "-f -a '(__shunt_ids targets)'",
}


def script(root: Command) -> str:
    blocks = ["\n".join(_rules(command)) for command in root.walk()]
    return "\n\n".join([f"# {NOTICE}", _HELPERS, *blocks]) + "\n"


def _rules(command: Command) -> Iterator[str]:
    exactly = "--exactly " if command.children else ""
    rule = f"complete -c shunt -n '__shunt_in {exactly}{command.line}'"
    for child in command.children:
        yield f"{rule} -a {child.name} -d {_quoted(child.summary)}"
    for option in command.options:
        flags = (f"-l {f[2:]}" if f.startswith("--") else f"-s {f[1:]}" for f in option.flags)
        value = f" -r {_value(option)}" if option.metavar else ""
        yield f"{rule} {' '.join(flags)}{value} -d {_quoted(option.help)}"
    if argument := command.argument:
        # fish would let an argument's files join the values of any option.
        valued = [flag for option in command.options if option.metavar for flag in option.flags]
        guard = f" -n 'not __fish_prev_arg_in {' '.join(valued)}'" if valued else ""
        yield f"{rule}{guard} {_value(argument)}"


def _value(parameter: Parameter) -> str:
    if parameter.choices:
        return f"-f -a {_quoted(' '.join(parameter.choices))}"
    return _VALUES[parameter.value_kind]


def _quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
