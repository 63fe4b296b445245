"""The table of commands."""

import sys
from importlib import import_module
from keyword import iskeyword
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from shunt import __version__
from shunt.cli import output

# By heading in the help, each command and its module, which loads only when needed. The command is
# a function of the same name there, with an underscore at the end if that is a keyword.
GROUPS = {
    "Run an agent": {
        "claude": "launch",
        "codex": "launch",
        "run": "run",
        "env": "launch",
        "force": "force",
    },
    "See what it did": {
        "why": "why",
        "top": "monitor",
        "stats": "stats",
        "ui": "pages",
        "report": "pages",
        "statusline": "statusline",
    },
    "Measure and improve routing": {
        "replay": "replay",
        "tune": "replay",
        "eval": "eval",
        "compare": "compare",
        "train": "train",
    },
    "Configure": {
        "init": "installation",
        "check": "check",
        "routes": "check",
        "doctor": "installation",
    },
    "Manage the daemon": {
        "start": "lifecycle",
        "stop": "lifecycle",
        "restart": "lifecycle",
        "reload": "lifecycle",
        "status": "monitor",
        "logs": "monitor",
        "service": "installation",
    },
    "Manage tokens and the ledger": {"token": "token", "export": "stats", "import": "importing"},
}
COMMANDS = {command: module for group in GROUPS.values() for command, module in group.items()}
# These pass all their arguments on to the client, except a leading `--help`.
_LAUNCHERS = ("claude", "codex", "run")
_FORWARDING = {"ignore_unknown_options": True, "allow_interspersed_args": False}
_SUMMARY_LENGTH = 80


class _GroupedCommands(TyperGroup):
    """Typer has headings only in its Rich help, which draws boxes even into a pipe."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for heading, names in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    (name.ljust(width), self.commands[name].get_short_help_str(_SUMMARY_LENGTH))
                    for name in names
                )


def build(wanted: str | None = None) -> typer.Typer:
    """The Typer app. If `wanted` names a command, only that command is loaded."""
    app = typer.Typer(
        name="shunt",
        cls=_GroupedCommands,
        callback=_root,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name in [wanted] if wanted in COMMANDS else COMMANDS:
        module = import_module(f"shunt.cli.{COMMANDS[name]}")
        command = getattr(module, f"{name}_" if iskeyword(name) else name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, context_settings=_FORWARDING if name in _LAUNCHERS else {})(command)
    return app


def main() -> None:
    with output.as_command():
        build(next(iter(sys.argv[1:]), None))(prog_name="shunt")


def _print_version(asked: bool) -> None:
    if asked:
        output.say(f"shunt {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Route a coding agent to a strong model for planning and trouble, and a cheaper one otherwise.

    `shunt COMMAND --help` describes a command.

    Example: shunt claude
    """
