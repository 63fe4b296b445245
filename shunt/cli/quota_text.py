"""An account's quota in words, for `status`, `top` and the status line."""

from shunt import amounts
from shunt.cli import layout
from shunt.control.client import Json
from shunt.labels import payer
from shunt.quota import Window, clock
from shunt.reports.status import outlook, windows_of

SHOWN_ACCOUNTS = 4
_BAR_WIDTH = 10


def brief(window: Window, now: float, *, times: bool = True) -> str:
    use = f"{window.name} {'spent' if window.spent else amounts.percent(window.used)}"
    if not (times and window.resets):
        return use
    out = f" out {clock(window.runs_out, now)}," if window.runs_out and window.used < 1 else ""
    return f"{use}{out} resets {clock(window.resets, now)}"


def plan_lines(account: Json, now: float) -> list[str]:
    windows, lines = windows_of(account), []
    labels = layout.columns(((window.name, bar(window.used)) for window in windows), "  ")
    for window, label in zip(windows, labels, strict=True):
        ahead = ", ".join(outlook(window, now))
        if len(line := f"{label}  {ahead}".rstrip()) <= layout.width():
            lines.append(line)
        else:
            lines += [label, *layout.wrapped(ahead, "    ")]
    return lines or ["  Every window has reset since."]


def bar(used: float) -> str:
    filled = round(min(max(used, 0), 1) * _BAR_WIDTH)
    return f"[{'=' * filled:{_BAR_WIDTH}}] {max(used, 0):4.0%} used"


def off_plan(session: Json, now: float) -> str | None:
    """For a session of `status --json` that has left its subscription."""
    if not session.get("off_plan"):
        return None
    paying = payer(session["billing"], session["upstream"])
    return f"on {paying} since {clock(session['billing_since'], now)}: {session['off_plan']}"
