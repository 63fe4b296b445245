"""What `shunt status` prints. It needs no Typer, which is slow to load."""

import sys
import time
from collections.abc import Iterator

from shunt import __version__, amounts
from shunt.cli import layout, output, quota_text
from shunt.cli.daemon_choice import local_or_remote
from shunt.config import paths
from shunt.control import client
from shunt.control.status import current_status
from shunt.failure import NotRunning
from shunt.labels import legend
from shunt.reports.status import account_heading, forces, problems

_FIELDS = ("pid", "url", "version", "config", "uptime_seconds", "reload_error")
_SHOWN_SESSIONS = 10


@local_or_remote()
def show(*, as_json: bool) -> None:
    try:
        state = current_status()
    except NotRunning as stopped:
        if as_json:
            output.print_json({"running": False, **dict.fromkeys(_FIELDS), "sessions": []})
        else:
            config = paths.chosen_config(None) or f"the built-in one (no {paths.default_config()})"
            output.say(*layout.folded(str(stopped).split("\n")), f"Config: {config}")
        sys.exit(stopped.exit_code)
    if as_json:
        output.print_json(state)
    else:
        output.say(*_lines(state))


def _lines(state: client.Json) -> Iterator[str]:
    uptime = amounts.duration(state["uptime_seconds"])
    # A member is not told about the daemon's machine.
    pid = f"pid {state['pid']}, " if state["pid"] else ""
    yield f"shunt {state['version']} is running at {state['url']} ({pid}up {uptime})"
    if state["pid"] and state["version"] != __version__:
        yield f"This command is version {__version__}; `shunt restart` moves the daemon to it"
    if state["config"]:
        yield f"Config: {state['config']}"
    if "client" in state:
        yield f"Client: {state['client']}{' (admin)' if state['admin'] else ''}"
    for problem in problems(state):
        yield from layout.folded(problem.split("\n"))
    yield from forces(state)
    now = time.time()
    yield from _sessions(state, now) if state["sessions"] else ["No live sessions"]
    plans = [account for account in state.get("accounts", []) if account["subscription"]]
    for account in plans[: quota_text.SHOWN_ACCOUNTS]:
        yield from ("", account_heading(account, now), *quota_text.plan_lines(account, now))
    if rest := plans[quota_text.SHOWN_ACCOUNTS :]:
        yield f"... and {len(rest)} more accounts; see `shunt status --json`"


def _sessions(state: client.Json, now: float) -> Iterator[str]:
    sessions = state["sessions"]
    shown = sessions[:_SHOWN_SESSIONS]
    rows = [
        (
            _name(_hash(session), session["target"] or "-"),
            session["source"] or "-",
            str(session["turns"]),
            amounts.duration(now - session["last_turn"]),
        )
        for session in shown
    ]
    head = (_name("session", "serving"), "source", "turns", "idle")
    names = [session_name(session, state.get("client"), now) for session in shown]
    yield from ("", *layout.figures([head, *rows], ["", *names]))
    yield from legend([session["source"] for session in shown])
    if any(session["agent"] for session in shown):
        yield "+ a subagent"
    if len(sessions) > len(shown):
        yield f"... and {len(sessions) - len(shown)} more; see `shunt top`"
    for session in shown:
        if moved := quota_text.off_plan(session, now):
            yield from layout.wrapped(f"Session {_hash(session)} is {moved}", "! ", "  ")


def _name(session: str, target: str) -> str:
    return f"{session:<13}  {target}"


def _hash(session: client.Json) -> str:
    return f"{session['session']}{'+' if session['agent'] else ''}"


def session_name(session: client.Json, viewer: str | None, now: float) -> str:
    """It names the client, unless that is the `viewer`. An older daemon has no such fields."""
    project, branch, started, owner = map(session.get, ("project", "branch", "started", "client"))
    name = amounts.session_name(project, branch, started, now)
    return ": ".join(filter(None, (owner if owner != viewer else None, name)))
