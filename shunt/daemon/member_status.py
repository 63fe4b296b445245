"""The part of the daemon's status that a member may see.

Each field is named here, so one that is added to the owner's status stays hidden.
"""

from shunt import __version__
from shunt.config.table import RouteTable
from shunt.daemon.gateway import Gateway
from shunt.wire.jsonio import Json

# A member is not shown these messages, which can quote the config or name a file or a host.
_PROBLEMS = ("reload_error", "ledger_error", "sessions_error", "tokens_error")
_HIDDEN_PROBLEM = "there is a problem, which an admin can see"
_STORE_DOWN = "the team's store cannot be reached; turns go on, and are recorded when it returns"


async def member_status(gateway: Gateway, client: str, now: float) -> Json:
    """In the shape of `shunt status --json`."""
    sessions = await gateway.live_sessions(client, now)
    return {
        "running": True,
        **dict.fromkeys(("pid", "url", "config")),
        "version": __version__,
        "uptime_seconds": gateway.uptime_seconds(now),
        **_problems_and_limits(gateway, client, sessions, now),
        "forced": gateway.forces.report(client),
        "sessions": sessions,
        "quota": {},
    }


async def member_problems_and_limits(gateway: Gateway, client: str, now: float) -> Json:
    """The part that the dashboard shows."""
    # A page asks each second, and needs the sessions only to tell which plans are the member's.
    sessions = await gateway.live_sessions(client, now) if gateway.sender.quotas.has_plans else []
    return _problems_and_limits(gateway, client, sessions, now)


def _problems_and_limits(gateway: Gateway, client: str, sessions: list[Json], now: float) -> Json:
    table, full = gateway.core.table, gateway.problems_and_limits(now)
    cap = gateway.accounting.budget.exceeded(table.budget, client, now)
    problems = {field: full[field] and _HIDDEN_PROBLEM for field in _PROBLEMS}
    if not full["store"]["up"]:
        # The tokens cannot be read either, but that is the same outage.
        problems |= {"ledger_error": _STORE_DOWN, "tokens_error": None}
    return {
        **problems,
        "store": {field: full["store"][field] for field in ("shared", "up")},
        "config_warnings": [],
        "budget_warning": cap.message if cap else None,
        "health": [breaker for breaker in full["health"] if _is_shared(breaker, table)],
        "accounts": gateway.sender.quotas.report(now, {each["account"] for each in sessions}),
    }


def _is_shared(breaker: Json, table: RouteTable) -> bool:
    """False if it may be about another client's own login, or a model id that only they typed."""
    if breaker["model"] is None:
        return True
    steps = (step for model in table.named_ids() for step in table.resolve(model).chain)
    return any(
        (step.upstream.name, step.model) == (breaker["upstream"], breaker["model"])
        for step in steps
        if step.upstream.auth != "passthrough"
    )
