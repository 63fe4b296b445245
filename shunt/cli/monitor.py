"""`shunt status`, `logs` and `top`: what the daemon is doing now."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

import typer

from shunt import amounts
from shunt.cli import layout, output, quota_text, status_text
from shunt.cli.daemon_choice import local_or_remote, note_local_only
from shunt.cli.options import AsJson
from shunt.control.client import Json
from shunt.control.logs import tail
from shunt.control.status import current_status
from shunt.reports.status import account_heading, forces, problems
from shunt.upstream.rate_limits import RateLimit, read_rate_limits

_REFRESH_SECONDS = 1
# The marks differ in height as well as in colour, so they work with NO_COLOR.
_MARKS = {"c": "█", "e": "▂", "o": "·"}
_ASCII_MARKS = {"c": "#", "e": "_", "o": "."}
_STYLES = {"█+": "magenta", "▂+": "green", r"\blost \$[\d.,]+": "red", "(?m)^! .*": "yellow"}


def status(as_json: AsJson = False) -> None:
    """Show the daemon's state, live sessions and quota.

    Example: shunt status --json
    """
    status_text.show(as_json=as_json)


def logs(
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new lines.")] = False,
    lines: Annotated[
        int, typer.Option("--lines", "-n", metavar="N", min=0, max=10**9, help="Lines to show.")
    ] = 50,
) -> None:
    """Show the daemon's log.

    Each turn has a line, with its model, routing rule, status and duration.

    Example: shunt logs -f -n 10
    """
    note_local_only()
    with suppress(KeyboardInterrupt):
        for line in tail(lines, follow=follow):
            print(layout.clean(line), flush=follow)


@local_or_remote()
def top() -> None:
    """Watch live sessions' tiers, cache and spending, and quotas.

    Ctrl-C exits. If the output is not a terminal, it prints once.

    Example: shunt top
    """
    state = current_status()
    if not sys.stdout.isatty():
        output.say(*top_screen(state, time.time()))
        return
    from rich.live import Live
    from rich.text import Text

    console = output.console()
    live = Live(console=console, screen=True, auto_refresh=False)
    with live, suppress(KeyboardInterrupt):
        while True:
            lines = top_screen(state, time.time(), console.height)
            text = Text("\n".join(map(layout.clean, lines)))
            for pattern, style in _STYLES.items():
                text.highlight_regex(pattern, style)
            live.update(text, refresh=True)
            time.sleep(_REFRESH_SECONDS)
            state = current_status()


def top_screen(state: Json, now: float, height: int | None = None) -> list[str]:
    """The lines to show. The oldest sessions are left out if they do not fit in `height`."""
    marks = _MARKS if (sys.stdout.encoding or "utf").lower().startswith("utf") else _ASCII_MARKS
    lines = list(_heading(state))
    footer = list(_quota(state, now))
    footer += ["", f"{marks['c']} capable  {marks['e']} efficient  {marks['o']} other; list prices"]
    footer += ["Savings assume the same tokens on any model. In brackets: the cheap tier alone."]
    sessions = state["sessions"]
    for shown, session in enumerate(sessions):
        block = ["", *_session(session, state.get("client"), now, marks)]
        if height and len(lines) + len(block) + len(footer) + (shown + 1 < len(sessions)) > height:
            lines.append(f"... and {len(sessions) - shown:,} more")
            break
        lines += block
    if not sessions:
        lines += ["", "No live session. `shunt claude` starts one."]
    return lines + footer


def _heading(state: Json) -> Iterator[str]:
    uptime = amounts.duration(state["uptime_seconds"])
    yield f"shunt {state['version']} on {state['url']}, up {uptime}"
    for problem in problems(state):
        yield from layout.wrapped(" ".join(problem.split()), "! ", "! ")
    yield from (f"! {force}" for force in forces(state))


def _session(session: Json, viewer: str | None, now: float, marks: dict[str, str]) -> Iterator[str]:
    name = "/".join(filter(None, (session["session"] or "(no session)", session["agent"])))
    serving = session["target"] or "-"
    if session.get("tier_name") not in (None, session["tier"]):
        serving += f" ({session['tier_name']})"
    yield from layout.wrapped(f"{name}  {session['model']} -> {serving}", "", "  ")
    if place := status_text.session_name(session, viewer, now):
        yield from layout.wrapped(place, "  ")
    if moved := quota_text.off_plan(session, now):
        yield from layout.wrapped(f"Now {moved}", "! ", "! ")
    warm_for = (session["cache_expires"] or 0) - now
    cache = f"cache warm {amounts.duration(warm_for)}" if warm_for > 0 else "cache cold"
    # An older daemon reports neither `unpriced_calls` nor the `priced_` sums.
    unpriced = session.get("unpriced_calls", session["saved_usd"] is None)
    spent = session["cost_usd"] or session.get("priced_cost_usd", 0)
    saved = session["saved_usd"] or session.get("priced_saved_usd", 0)
    costs = session["cost_usd"], session.get("cheap_tier_usd")
    facts = (
        f"{amounts.counted(session['turns'], 'turn')}, "
        f"last {amounts.duration(now - session['last_turn'])} ago, {cache}, "
        f"spent {amounts.known_dollars(spent, session['cost_usd'] is None)}, "
        f"{amounts.estimated_saving(saved, unpriced, *costs)}"
    )
    history = session["tiers"][-max(layout.width() - 2, 1) :].translate(str.maketrans(marks))
    if len(wide := f"  {history:60}  {facts}") <= layout.width():
        yield wide
    else:
        yield f"  {history}"
        yield from layout.wrapped(facts, "  ")
    if session["source"]:  # The reason can be empty after a crash.
        yield from layout.wrapped(f"{session['reason']} [{session['source']}]".lstrip(), "  ")


def _quota(state: Json, now: float) -> Iterator[str]:
    # An older daemon keeps only each upstream's latest headers.
    latest = [{"upstream": name, **report} for name, report in state["quota"].items()]
    for account in state.get("accounts", latest)[: quota_text.SHOWN_ACCOUNTS]:
        if account.get("subscription"):
            lines = quota_text.plan_lines(account, now)
        else:
            found = read_rate_limits(account["headers"], account["time"])
            lines = layout.columns((_rate_limit_cells(one, now) for one in found), "  ")
        if lines:
            yield from ("", account_heading(account, now), *lines)


def _rate_limit_cells(limit: RateLimit, now: float) -> tuple[str, str, str]:
    bar, facts = "" if limit.used is None else quota_text.bar(limit.used), []
    if limit.remaining is not None:
        facts.append(f"{limit.remaining:,.0f} left")
    if resets := limit.resets:
        facts.append(f"resets in {amounts.duration(resets - now)}" if resets > now else "has reset")
    if limit.status:
        facts.append(limit.status.removeprefix("allowed_").replace("_", " "))
    return limit.name, bar, ", ".join(facts)
