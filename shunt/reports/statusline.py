"""What the status line shows from the ledger."""

from typing import NamedTuple

from shunt.reports.json_values import from_json
from shunt.store import calls, totals
from shunt.store.ledger import Ledger
from shunt.store.schema import LedgerRow
from shunt.store.totals import LedgerTotals
from shunt.wire.json_type import Json


class LatestTurn(NamedTuple):
    # The main agent's.
    turn: LedgerRow
    # The session's last call that left its plan, unless a main turn has been served since.
    off_plan_call: LedgerRow | None
    # The whole session's.
    totals: LedgerTotals | None

    @classmethod
    def read(cls, document: Json) -> "LatestTurn":
        call, sums = document["off_plan_call"], document["totals"]
        turn = from_json(LedgerRow, document["turn"])
        return cls(
            turn, call and from_json(LedgerRow, call), sums and from_json(LedgerTotals, sums)
        )


def latest_turn(ledger: Ledger, session: str | None) -> LatestTurn | None:
    """Of the session with this hash, or else of any."""
    if not (turn := calls.latest_turn(ledger, session, main_only=True)):
        return None
    sums = totals.of_session(ledger, turn.session) if turn.session else None
    return LatestTurn(turn, calls.latest_off_plan(ledger, turn), sums)
