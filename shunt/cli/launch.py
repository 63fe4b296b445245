"""`shunt claude`, `shunt codex` and `shunt env`."""

from typing import Annotated

import typer

from shunt.cli import output
from shunt.control import launch

Arguments = Annotated[
    list[str] | None, typer.Argument(metavar="ARGS", help="Passed on to the client.")
]


def claude(arguments: Arguments = None) -> None:
    """Run Claude Code through shunt, starting the daemon if needed.

    Starts on --model, a resumed session's router, the folder's own model, or the first router.

    Set $SHUNT_URL to use a remote daemon, and $SHUNT_TOKEN if it needs a client token.

    Example: shunt claude -p "fix the failing test"
    """
    launch.run("claude", arguments or [], output.note)


def codex(arguments: Arguments = None) -> None:
    """Run Codex through shunt, starting the daemon if needed.

    Uses your ChatGPT login or API key, and chooses the model as `shunt claude` does.

    Set $SHUNT_URL to use a remote daemon, and $SHUNT_TOKEN if it needs a client token.

    Example: shunt codex exec "fix the failing test"
    """
    launch.run("codex", arguments or [], output.note)


def env(
    shell: Annotated[
        launch.Shell | None, typer.Option(help="The shell syntax to print. Default: $SHELL.")
    ] = None,
) -> None:
    """Print the variables that `shunt claude` sets.

    Example: eval "$(shunt env)"
    """
    output.say(*launch.exports(shell, output.note))
