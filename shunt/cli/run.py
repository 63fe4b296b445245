"""`shunt run`."""

from typing import Annotated

import typer

from shunt.cli import output
from shunt.control.run import run as run_agent


def run(
    command: Annotated[
        list[str], typer.Argument(metavar="COMMAND", help="The agent and its arguments.")
    ],
) -> None:
    """Run any agent through shunt, starting the daemon if needed.

    It sets the base-URL variables of Anthropic's and OpenAI's APIs. Have the agent ask for a
    router's id. Set $SHUNT_URL to use a remote daemon, and $SHUNT_TOKEN if it needs a client token.

    Example: shunt run aider --model anthropic/claude-auto
    """
    run_agent(command, output.note)
