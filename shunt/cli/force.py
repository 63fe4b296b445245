"""`shunt force`."""

from typing import Annotated

import typer

from shunt.cli import output
from shunt.cli.daemon_choice import local_or_remote


@local_or_remote()
def force(
    model: Annotated[
        str | None,
        typer.Argument(metavar="ID", help="A model, a ladder's tier, or a family such as opus."),
    ] = None,
    session: Annotated[
        str | None,
        typer.Option(metavar="S", help="Only this session: its id, or its hash in `shunt status`."),
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Let the routers decide again.")] = False,
) -> None:
    """Send routed turns to one model or tier.

    This holds until you clear it or stop the daemon. It lasts through a restart, and with a shared
    store through a stop too.

    Example: shunt force claude-opus-5-6
    """
    if bool(model) == clear:
        raise typer.BadParameter("give either a model's id or --clear")
    if session == "":
        raise typer.BadParameter("give a session's id or hash", param_hint="--session")
    from shunt.control.force import set_force

    result = set_force(model, session)
    model = result.model
    whose = f"session {session}" if session else "all sessions"
    if result.for_every_client:
        whose += " of every client"
    output.say(f"Routed turns of {whose} go to {model}" if model else f"Routing {whose} again")
    if not result.is_configured:
        output.note(f'note: the config does not name "{model}"; check its spelling')
    if result.still_forced:
        output.note(f"note: another force, to {result.still_forced}, still holds")
    if others := ", ".join(result.unaffected_routers):
        output.note(f"note: {model} is for another client, so {others} goes on routing")
