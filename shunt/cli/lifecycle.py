"""`shunt start`, `stop`, `restart` and `reload`."""

from pathlib import Path
from typing import Annotated

import typer

from shunt.cli import output
from shunt.cli.daemon_choice import note_local_only
from shunt.cli.options import ConfigFile
from shunt.control import client, lifecycle
from shunt.daemon.options import DRAIN_SECONDS
from shunt.failure import Failure

Bind = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Where to listen. Port 0 picks a free one.")
]
Capture = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Save each request here, prompts included, for replay."),
]
Timeout = Annotated[
    float,
    typer.Option(metavar="SECONDS", min=0, max=86400, help="How long turns in flight may take."),
]
Force = Annotated[
    bool, typer.Option("--force", help="Go on even if the config looks half written.")
]


def start(
    config: ConfigFile = None,
    bind: Bind = None,
    foreground: Annotated[
        bool, typer.Option("--foreground", help="Stay in this terminal, and log to it.")
    ] = False,
    capture: Capture = None,
) -> None:
    """Start the daemon, and return once it serves.

    Example: shunt start --config config.toml
    """
    note_local_only()
    options = lifecycle.options_from(config, bind, capture)
    if foreground and not client.find():
        from shunt.daemon import process

        process.run(options, _announce, echo=True)
    elif not foreground and lifecycle.start(options):
        _announce_running()
    else:
        status = client.call("status")
        lifecycle.require_same(options, status)
        output.say(f"shunt is already running at {status['url']} (pid {status['pid']})")
        output.say(f"Config: {status['config']}")


def stop(timeout: Timeout = DRAIN_SECONDS) -> None:
    """Stop the daemon, once its turns in flight are over.

    Example: shunt stop --timeout 5
    """
    note_local_only()
    lifecycle.stop(timeout)
    output.say("shunt has stopped")


def restart(
    config: ConfigFile = None,
    bind: Bind = None,
    capture: Capture = None,
    timeout: Timeout = DRAIN_SECONDS,
    force: Force = False,
) -> None:
    """Replace the daemon, with no pause in service.

    The new one has this shell's environment, and turns in flight finish on the old one. Sessions
    and forced models carry over, and so do the options that you leave out.

    Example: shunt restart
    """
    note_local_only()
    lifecycle.restart(lifecycle.options_from(config, bind, capture), timeout, force=force)
    _announce_running()
    if lifecycle.is_draining():
        output.note(f"note: the old daemon is finishing its turns, for up to {timeout:g} s")


def reload(force: Force = False) -> None:
    """Have the daemon read its config again. A bad or half-written file changes nothing.

    Example: shunt reload
    """
    note_local_only()
    status = client.call("reload", {"force": force}, timeout=60)
    if status["reload_error"]:
        raise Failure(status["reload_error"])
    _warn(status)
    output.say(f"Reloaded {status['config']}")


def _announce_running() -> None:
    status = client.call("status")
    _warn(status)
    _announce(status["url"], status["config"])


def _warn(status: client.Json) -> None:
    # An older daemon has no `store`.
    is_up = status.get("store", {"up": True})["up"]
    problem = status.get("tokens_error") if is_up else status["ledger_error"]
    warnings = filter(None, (*status["config_warnings"], problem))
    output.note(*(f"warning: {warning}" for warning in warnings))


def _announce(url: str, config: str) -> None:
    output.say(
        f"shunt is running at {url}",
        f"Config: {config}",
        "",
        "Connect a client:",
        "  shunt claude           Claude Code",
        "  shunt codex            Codex",
        '  eval "$(shunt env)"    set ANTHROPIC_BASE_URL and the rest in this shell',
    )
    print(end="", flush=True)
