"""The event that ends a turn. The ledger, caps, metrics and live view all listen for it."""

from collections.abc import Sequence
from dataclasses import dataclass

from shunt.routing.decision import RoutedTurn
from shunt.routing.transitions import ServedCall
from shunt.routing.turn import Turn
from shunt.store.schema import LedgerRow
from shunt.upstream.call import Attempt


@dataclass(frozen=True)
class PricedCall:
    attempt: Attempt
    row: LedgerRow
    # Set for the call that answered the turn.
    served: ServedCall | None = None


@dataclass(frozen=True)
class TurnFinished:
    """Sent once for each turn, however it ended. A token count sends none."""

    turn: Turn
    # The HTTP status that the client got.
    status: int
    seconds: float
    calls: Sequence[PricedCall]
    # The calls that are not yet in the ledger or the caps. A router's own calls are recorded
    # sooner, so that a crash during the reply cannot lose them.
    unrecorded: Sequence[PricedCall]
    # None if the turn was refused before it was routed.
    routed: RoutedTurn | None
    # False if it ended before the decision, as while a judge ran. `routed` is then a proposal.
    decided: bool
    committed: bool
    # From the request's last byte to its first upstream call; None if a judge took part.
    overhead_seconds: float | None

    @property
    def served(self) -> ServedCall | None:
        return next((call.served for call in self.calls if call.served), None)
