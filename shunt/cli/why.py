"""`shunt why`: why the latest turn went to its model."""

import json
import time
from collections.abc import Iterator
from typing import Annotated

import typer

from shunt import amounts
from shunt.cli import layout, output
from shunt.cli.daemon_choice import local_or_remote
from shunt.control import queries
from shunt.labels import explained, payer
from shunt.reports.explanation import Explanation
from shunt.store import export
from shunt.store.schema import LedgerRow

_LABEL_WIDTH = 10


@local_or_remote()
def why(
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="A session id, or a prefix of its hash.")
    ] = None,
) -> None:
    """Explain why the latest turn went to its model.

    Takes the latest session of this folder's project, or else of any. Also shows the earlier turn
    that pinned the session to that model.

    Example: shunt why --session 9f2c
    """
    found = queries.explanation(session)
    output.say(*_turn_lines(found.turn, found.session_started))
    output.say(*_billing_lines(found.turn, found.billing_since), *_pin_lines(found))
    for label, way in (("Way up", found.way_up), ("Way down", found.way_down)):
        if way:
            output.say("", *_field(label, way))


def _turn_lines(turn: LedgerRow, started: float | None) -> Iterator[str]:
    age = amounts.duration(time.time() - turn.time)
    agent = f", subagent {turn.agent}" if turn.agent else ""
    yield from _field("Session", f"{turn.session or '(none)'}{agent}, latest turn {age} ago")
    if name := amounts.session_name(turn.project, turn.branch, started, time.time()):
        yield from _field("", name)
    if turn.experiment:
        group = "control group" if turn.control else "tested group"
        yield from _field("Arm", f'{turn.arm}, the {group} of the experiment "{turn.experiment}"')
    tier = f" ({turn.tier_label})" if turn.tier else ""
    yield from _field("Model", f"{turn.model} -> {turn.target or 'answered by shunt'}{tier}")
    if turn.effort:
        yield from _field("Effort", turn.effort)
    not_routed = f'Not routed: the client asked for "{turn.model}", which is not a router'
    yield from _field("Why", _cause(turn) if turn.source else not_routed)
    if signals := export.parse_signals(turn.signals):
        yield from _field("Signals", ", ".join(f"{k}={_figure(v)}" for k, v in signals.items()))
    if turn.outcome == "broken":
        yield from _field("Failed", f"{turn.status}, after its reply had begun")
    elif not turn.was_accepted:
        yield from _field("Failed", f"{turn.status or 'No answer'}, so the pin did not change")
    estimated = ", estimated" if turn.estimated else ""
    yield from _field("Cost", f"{amounts.dollars(turn.cost_usd)} at list prices{estimated}")


def _billing_lines(turn: LedgerRow, billing_since: float) -> list[str]:
    if turn.off_plan:
        since = time.strftime("%H:%M:%S", time.localtime(billing_since))
        paying = payer(turn.billing, turn.upstream)
        return _field("Billing", f"On {paying} since {since}: {turn.off_plan}")
    if not turn.billing or turn.outcome == "failed":
        return []
    return _field("Billing", f"On {payer(turn.billing, turn.upstream)}")


def _pin_lines(found: Explanation) -> Iterator[str]:
    if not (first := found.pinned_by):
        return
    turns = amounts.counted(1 + sum(kept.turns for kept in found.kept), "turn")
    how = "by a flip" if first.flip else "by its first turn on that model"
    yield ""
    yield from _field("Pin", f"{first.target} for {turns}, set {how}")
    yield from _timed_line(first.time, _cause(first))
    if found.excerpt and first.flip:
        yield from layout.wrapped(found.excerpt, " " * (2 * _LABEL_WIDTH) + "> ")
    for kept in found.kept:
        turns = amounts.counted(kept.turns, "turn")
        yield from _timed_line(kept.time, f"kept for {turns} {explained(kept.source or '')}")


def _cause(turn: LedgerRow) -> str:
    return f"{turn.reason or 'No reason is recorded'} [{turn.source}]"


def _figure(value: object) -> str:
    return f"{value:.2g}" if isinstance(value, float) else json.dumps(value).strip('"')


def _field(label: str, text: str) -> list[str]:
    return layout.wrapped(text, label.ljust(_LABEL_WIDTH))


def _timed_line(moment: float, text: str) -> list[str]:
    clock = time.strftime("%H:%M:%S  ", time.localtime(moment))
    return layout.wrapped(text, " " * _LABEL_WIDTH + clock)
