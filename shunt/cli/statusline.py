"""`shunt statusline`: one line for Claude Code, which runs it after every message."""

import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import chain, repeat

from shunt import amounts
from shunt.cli import layout, output, quota_text
from shunt.control import remote
from shunt.control.statusline import StatusLineFacts, local_facts, remote_facts
from shunt.failure import Failure
from shunt.labels import Billing, Source, explained
from shunt.quota import Window
from shunt.store.schema import LedgerRow
from shunt.store.totals import LedgerTotals

# Claude Code gives the terminal's width as $COLUMNS, and cuts a line four columns short of it.
_CLIENT_MARGIN = 4
_DOWN = "daemon down"
# A reason that would be cut shorter than this is left out.
_MIN_REASON = 12


def statusline() -> None:
    """Print a session's model, effort, reason and cost in one line.

    Reads the session id from the JSON that Claude Code pipes in, or else uses the latest session.

    Example: echo '{"session_id": "ID"}' | shunt statusline
    """
    session = _piped_session()
    width = layout.width() - (_CLIENT_MARGIN if session and "COLUMNS" in os.environ else 0)
    line = _remote_line if remote.url() and remote.token() else _local_line
    output.say(layout.shortened(line(session, width), width))


def _piped_session() -> str | None:
    if sys.stdin.isatty():
        return None
    try:
        match json.loads(sys.stdin.buffer.read()):
            case {"session_id": str(session)}:
                return session
    except (OSError, ValueError, RecursionError):
        pass
    return None


def _remote_line(session: str | None, width: int) -> str:
    try:
        with remote.checking_answers():
            return _line(remote_facts(session), width)
    except Failure as failure:
        return f"shunt: {failure}"


def _local_line(session: str | None, width: int) -> str:
    try:
        facts = local_facts(session)
    except (Failure, OSError):
        return "shunt: the ledger cannot be read"
    if not facts.latest and remote.is_another_daemon():
        return f"shunt: routed by {remote.DAEMON}"
    return _line(facts, width)


def _line(facts: StatusLineFacts, width: int) -> str:
    latest, windows = facts
    if not latest:
        return f"shunt: {_DOWN}; run `shunt start`" if windows is None else "shunt: no turns yet"
    turn = latest.turn
    why = (turn.reason or explained(turn.source)) if turn.source else "not routed"
    if turn.source == Source.CONTROL:
        why = f"control group of {turn.experiment}"
    if turn.outcome == "failed":
        why = f"failed with {turn.status or 'no answer'}"
    down = [_DOWN] if windows is None else []
    money = _money(latest.off_plan_call or turn, latest.totals)
    # The first three forms need room for the whole reason, and the fourth for its start.
    needed = chain(repeat(len(why), 3), [_MIN_REASON], repeat(-len(" | ")))
    for (model, *figures), least in zip(_forms(turn, money, windows or ()), needed, strict=False):
        kept = [*filter(None, figures), *down]
        room = width - len(" | ".join([model, "", *kept]))
        if room >= least:
            break
    reason = layout.shortened(why, room) if room >= min(len(why), _MIN_REASON) else ""
    return " | ".join(filter(None, (model, reason, *kept)))


def _forms(
    turn: LedgerRow, money: tuple[str, str, str], windows: Sequence[Window]
) -> Iterator[tuple[str, str, str]]:
    """The model, the quota and the money, in ever shorter words."""
    model = tier = turn.target or turn.model
    if turn.tier_name and turn.tier_name != turn.tier:
        tier = turn.tier_name
        model += "" if tier in model else f" ({tier})"
    effort = f" at {turn.effort}" if turn.effort else ""
    group = " | control group" if turn.control and turn.source != Source.CONTROL else ""
    model, tier, bare_tier = model + effort + group, tier + effort + group, tier + group
    now = time.time()
    full, brief, bare = money
    timed = "; ".join(quota_text.brief(window, now) for window in windows)
    yield model, timed, full
    yield model, timed, brief
    yield tier, timed, brief
    yield tier, timed, bare
    fullest = sorted(windows, key=lambda window: window.used)[-1:]
    for has_times, separator in ((True, "; "), (False, " ")):
        for shown in (windows, fullest):
            parts = [quota_text.brief(w, now, times=has_times and bool(w.runs_out)) for w in shown]
            yield tier, separator.join(parts), bare
            yield bare_tier, separator.join(parts), bare


def _money(turn: LedgerRow, sums: LedgerTotals | None) -> tuple[str, str, str]:
    """Long, short and shortest. Off the subscription, it gives only the money paid."""
    if turn.off_plan and turn.billing == Billing.LOCAL:
        return f"overflow to {turn.upstream} (local)", "overflow: local", "overflow: local"
    if turn.off_plan:
        paid = (
            f"paid {amounts.known_dollars(sums.paid_usd, sums.unknown_costs)}" if sums else "paid"
        )
        if turn.billing == Billing.OVERAGE:
            return (f"overage: {paid}",) * 3
        return (
            f"overflow: {paid} by key of {turn.upstream}",
            f"overflow: {paid} by key",
            f"overflow: {paid}",
        )
    if not sums:
        return "", "", ""
    # Claude Code's own counter prices every turn at the start tier.
    cost = f"cost {amounts.known_dollars(sums.priced_cost_usd, sums.unknown_costs)}"
    # A plain control is what savings are measured against, so it has none to show.
    if turn.source == Source.CONTROL and not sums.priced_saved_usd:
        return cost, cost, cost
    saved = sums.priced_saved_usd, sums.unknown_savings, sums.cost_usd
    return (
        f"{cost}, {amounts.estimated_saving(*saved, sums.cheap_tier_usd)}",
        f"{cost}, {amounts.estimated_saving(*saved, sums.cheap_tier_usd, cheap_label='cheap')}",
        f"{cost}, {amounts.estimated_saving(*saved, None)}",
    )
