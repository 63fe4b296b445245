"""What a run's daemon has served: its turns, their cost, and the provider's failures."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import trio

from shunt.daemon.events import TurnFinished

_CLIENT_LEFT = 499
_TOO_LARGE = 413
# They would come again, so for a subagent they are part of how the arm behaves.
_REFUSED_REQUEST = (400, 404, 422)


class _Outage(NamedTuple):
    # On trio's clock.
    began: float
    cause: str


@dataclass
class Meter:
    # Called with the cost of each turn.
    on_charge: Callable[[float], None]
    turns: int = 0
    spent_usd: float = 0
    # A model that was called, and has no price.
    unpriced: str | None = None
    last_failure: str | None = None
    # The time spent on outages that have ended, and on calls that never finished.
    lost_seconds: float = 0
    # By session and agent: failures that no successful turn has followed.
    _outages: dict[tuple[str | None, str | None], _Outage] = field(default_factory=dict)

    @property
    def outage(self) -> str | None:
        return next((outage.cause for outage in self._outages.values()), None)

    def record(self, finished: TurnFinished) -> None:
        if usd := sum(call.row.cost_usd or 0 for call in finished.calls):
            self.spent_usd += usd
            self.on_charge(usd)
        for call in finished.calls:
            if call.row.cost_usd is None and call.attempt.is_billed:
                self.unpriced = call.row.target
        if not finished.routed or finished.routed.is_conversation:
            self._track_outages(finished)

    def _track_outages(self, finished: TurnFinished) -> None:
        turn, began = finished.turn, trio.current_time() - finished.seconds
        attempts = [call.attempt for call in finished.calls if not call.attempt.call.judge]
        last, agent = attempts[-1] if attempts else None, (turn.session, turn.agent)
        if (last and last.outcome == "ok") or (not last and finished.status < 300):
            self.turns += 1
            if outage := self._outages.pop(agent, None):
                self.lost_seconds += began - outage.began
        elif finished.status == _CLIENT_LEFT:
            self.lost_seconds += finished.seconds
        else:
            cause = last.describe(last.cause) if last else f"shunt answered {finished.status}"
            self.last_failure = cause
            # A context overflow is the arm's own failure. A 400 can also mean "no credit".
            overflowed = finished.status == _TOO_LARGE or bool(last and last.overflowed)
            if not (overflowed or (turn.delegated and finished.status in _REFUSED_REQUEST)):
                self._outages.setdefault(agent, _Outage(began, cause))
