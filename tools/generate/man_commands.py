"""shunt(1), and a page for each command."""

from collections.abc import Iterator

from tools.generate import roff
from tools.generate.commands import Command, Parameter

_EXIT_STATUS = {
    "0": "Done.",
    "1": "Failed.",
    "2": "Wrong usage.",
    "3": "The daemon is not running.",
}
_ENVIRONMENT = {
    "SHUNT_CONFIG": "The config file, unless `--config` names one.",
    "SHUNT_HOME": "One folder for config.toml, the log, the ledger and all other state.",
    "SHUNT_SERVER__KEY": "Overrides a key of [server], as in SHUNT_SERVER__BIND.",
    "SHUNT_ANTHROPIC_BASE_URL": "The address of the built-in upstream, anthropic.",
    "SHUNT_OPENAI_BASE_URL": "The address of the built-in upstream, openai.",
    "SHUNT_CHATGPT_BASE_URL": "The address of the built-in upstream, chatgpt.",
    "SHUNT_URL": "A team's daemon, for the launchers and for `why`, `stats`, `ui` and the like.",
    "SHUNT_TOKEN": "The client token for that daemon.",
    "NO_COLOR": "Turns colour off.",
}
_FILES = {
    "~/.config/shunt/config.toml": "The config. Without it, a built-in one applies.",
    "~/.local/state/shunt/": "The log, the ledger and the running daemon's address.",
    "~/Library/Application Support/shunt/": "Holds all of these on macOS.",
}


def page(command: Command) -> str:
    return roff.document(command.slug, 1, command.summary, _body(command))


def _body(command: Command) -> Iterator[str]:
    yield from (".SH SYNOPSIS", *_synopsis(command))
    yield from (".SH DESCRIPTION", roff.paragraphs(command.paragraphs))
    if command.children:
        yield ".SH COMMANDS"
        for child in command.children:
            yield roff.item(roff.reference(child.slug, 1), f"{child.summary}.")
    if command.argument:
        yield from (".SH ARGUMENTS", _described(command.argument))
    yield from (".SH OPTIONS", *map(_described, command.options))
    yield from (".SH EXAMPLES", ".EX", roff.text(command.example), ".EE")
    if parent := "-".join(command.path[:-1]):
        related = [roff.reference(parent, 1)]
    else:
        related = []
        yield roff.terms("EXIT STATUS", _EXIT_STATUS)
        yield roff.terms("ENVIRONMENT", _ENVIRONMENT)
        yield roff.terms("FILES", _FILES)
    yield from (".SH SEE ALSO", ", ".join([*related, roff.reference("shunt.toml", 5)]))


def _synopsis(command: Command) -> Iterator[str]:
    yield roff.bold(command.line)
    for option in command.options:
        usage = _label(option, option.flags[:1]).replace(" ", r"\ ")
        yield usage if option.required else f"[{usage}]"
    if command.children:
        yield roff.italic("COMMAND")
    elif argument := command.argument:
        name = roff.italic(argument.metavar)
        yield (name if argument.required else f"[{name}]") + "..." * argument.repeats


def _described(parameter: Parameter) -> str:
    default = f" Default: {parameter.default}." if parameter.default else ""
    return roff.item(_label(parameter, parameter.flags), parameter.help + default)


def _label(parameter: Parameter, flags: tuple[str, ...]) -> str:
    value = roff.italic(parameter.metavar) if parameter.metavar else ""
    return f"{', '.join(map(roff.bold, flags))} {value}".strip()
