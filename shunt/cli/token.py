"""`shunt token`: the client tokens in the store."""

import time
from datetime import UTC, datetime
from typing import Annotated

import typer

from shunt.cli import layout, output
from shunt.cli.options import AsJson, ConfigFile

token = typer.Typer(
    help="Add, list and revoke the tokens of a team's clients.\n\nExample: shunt token add ann",
    no_args_is_help=True,
)

_Name = Annotated[str, typer.Argument(metavar="NAME", help="The client: a person or a job.")]


@token.command()
def add(
    name: _Name,
    admin: Annotated[
        bool, typer.Option("--admin", help="Let it see and force every client's sessions.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Make a client's token, and print it once.

    Only its hash is stored. Running daemons accept it within two seconds.

    Example: shunt token add ann
    """
    from shunt.control.tokens import managing_tokens

    with managing_tokens(config) as tokens:
        output.say(tokens.add(name, admin=admin))
        output.note(f'note: give it to "{name}" as $SHUNT_TOKEN; it cannot be shown again')
        if not tokens.are_checked:
            output.note("warning: the token has no effect until the config has [server.auth]")


@token.command("list")
def list_(as_json: AsJson = False, config: ConfigFile = None) -> None:
    """Show which clients have a token.

    Example: shunt token list --json
    """
    from shunt.control.tokens import managing_tokens

    with managing_tokens(config) as tokens:
        listed, variable = tokens.listed(), tokens.variable
    if as_json:
        described = [each._asdict() | {"created": _iso(each.created)} for each in listed]
        output.print_json({"tokens": described})
    elif not listed:
        output.note("No client has a token; `shunt token add NAME` makes one")
    else:
        rows = [
            (
                each.name,
                "admin" if each.admin else "member",
                time.strftime("%F %H:%M", time.localtime(each.created))
                if each.created
                else f"in ${variable}",
            )
            for each in listed
        ]
        output.say(*layout.columns([("Client", "Role", "Added"), *rows]))


@token.command()
def revoke(name: _Name, config: ConfigFile = None) -> None:
    """Delete a client's token.

    Running daemons refuse it within two seconds. Turns under way finish.

    Example: shunt token revoke ann
    """
    from shunt.control.tokens import managing_tokens

    with managing_tokens(config) as tokens:
        tokens.revoke(name)
    output.say(f'Revoked the token of "{name}"')


def _iso(when: float | None) -> str | None:
    return datetime.fromtimestamp(when, UTC).isoformat(timespec="seconds") if when else None
