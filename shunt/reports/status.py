"""The daemon's status in words: its problems, its forces, and what is left of each plan."""

import math
from collections.abc import Iterator

from shunt import amounts
from shunt.quota import Window, clock
from shunt.wire.json_type import Json

_PROBLEMS = {
    "reload_error": "Reload failed",
    "ledger_error": "Ledger",
    "sessions_error": "Sessions",
    "tokens_error": "Tokens",
    "last_crash": "Recovered from a crash",
    "budget_warning": "Budget",
}
_SHOWN_BREAKERS = 8


def problems(state: Json) -> list[str]:
    # A daemon of an older release lacks some of these fields.
    found = [f"{label}: {state[field]}" for field, label in _PROBLEMS.items() if state.get(field)]
    breakers = state.get("health", [])
    found += map(_breaker, breakers[:_SHOWN_BREAKERS])
    if len(breakers) > _SHOWN_BREAKERS:
        found.append(f"Failing: {len(breakers) - _SHOWN_BREAKERS} more; see `shunt status --json`")
    return found


def forces(state: Json) -> Iterator[str]:
    forced = state["forced"]
    if model := forced["all"]:
        yield f"Forced: {model}, for all sessions"
    for session, model in forced["sessions"].items():
        yield f"Forced: {model}, for session {session}"
    for client, model in forced.get("clients", {}).items():
        yield f"Forced: {model}, for the sessions of {client}"


def _breaker(breaker: Json) -> str:
    key = f", key {breaker['key']}" if breaker["key"] else ""
    model = f" ({breaker['model']})" if breaker["model"] else ""
    times = f", {breaker['failures']} times" if breaker["failures"] > 1 else ""
    wait = f"avoided for another {amounts.duration(math.ceil(breaker['retry_in_seconds']))}"
    return (
        f'Failing: upstream "{breaker["upstream"]}"{key}{model} {breaker["cause"]}{times}; '
        f"{wait if breaker['state'] == 'open' else 'one call will probe it'}"
    )


def windows_of(report: Json) -> list[Window]:
    """A newer daemon may report more about each."""
    known = Window.__dataclass_fields__.keys()
    return [Window(**{k: each[k] for k in each.keys() & known}) for each in report["windows"]]


def account_heading(account: Json, now: float) -> str:
    name = f", account {account['account']}" if "account" in account else ""
    return f"Quota of {account['upstream']}{name}, {amounts.duration(now - account['time'])} ago"


def outlook(window: Window, now: float) -> Iterator[str]:
    if window.resets:
        yield f"resets {clock(window.resets, now)} (in {amounts.duration(window.resets - now)})"
    if window.spent or window.used >= 1:
        yield "limit reached"
    elif window.runs_out:
        yield f"runs out {clock(window.runs_out, now)} at this pace"
    elif window.resets:
        yield "lasts at this pace"
