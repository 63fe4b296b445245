"""What `shunt why` shows: a turn, the earlier one that set its pin, and what would move it."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from shunt.failure import Failure
from shunt.labels import UNPINNED_SOURCES, Source
from shunt.reports.json_values import from_json
from shunt.store import calls
from shunt.store.ledger import Ledger
from shunt.store.schema import LedgerRow
from shunt.wire.json_type import Json

if TYPE_CHECKING:
    from shunt.config.routers.base import RouterSection
    from shunt.config.table import RouteTable

_DEFAULT_PIN_SECONDS = 3600
_NO_ROUTER = "Unknown: the config no longer has this router, or cannot be read."
_AFTER_RESET = "It climbs again after the reset. Until then, #NAME in a prompt asks for a tier."


class KeptTurns(NamedTuple):
    """Turns in a row that kept a pin by the same rule."""

    time: float
    source: str | None
    turns: int


class Explanation(NamedTuple):
    turn: LedgerRow
    session_started: float | None
    # The time of the first turn since which the payer has been the same.
    billing_since: float
    pinned_by: LedgerRow | None
    kept: list[KeptTurns]
    way_up: str | None
    way_down: str | None
    # The start of the prompt or command behind the last flip. Only the daemon's memory has it.
    excerpt: str | None = None

    @classmethod
    def read(cls, document: Json) -> "Explanation":
        return from_json(
            cls,
            document,
            turn=from_json(LedgerRow, document["turn"]),
            pinned_by=document["pinned_by"] and from_json(LedgerRow, document["pinned_by"]),
            kept=[from_json(KeptTurns, each) for each in document["kept"]],
        )


def explain(
    ledger: Ledger, table: "RouteTable | None", session: str | None, projects: Sequence[str]
) -> Explanation:
    """The latest turn of the `session`, or else of these `projects`, or else of any.

    A `session` is an id, or a prefix of its hash. Raises `Failure` if there is no such turn.
    """
    if session is None:
        here = calls.latest_session_in(ledger, projects)
        turn = calls.latest_turn(ledger, here) or calls.latest_turn(ledger, None)
    else:
        turn = calls.latest_turn(ledger, calls.find_session(ledger, session))
    if not turn:
        raise Failure("no turn is recorded yet; start a session with `shunt claude`")
    router = _router_of(table, turn)
    ttl = getattr(router, "session_ttl_seconds", _DEFAULT_PIN_SECONDS)
    turns = calls.turns_since_pin(ledger, turn, ttl)
    runs = (list(rows) for _, rows in groupby(turns[1:], key=lambda row: row.source))
    first = calls.first_of_session(ledger, turn.session)
    moved = calls.first_with_same_payer(ledger, turn) if turn.off_plan else turn
    return Explanation(
        turn,
        session_started=first.time if first else None,
        billing_since=moved.time,
        pinned_by=turns[0] if turns else None,
        kept=[KeptTurns(rows[0].time, rows[0].source, len(rows)) for rows in runs],
        way_up=_AFTER_RESET if turn.source == Source.QUOTA else None,
        way_down=_way_down(turn, router),
    )


def _router_of(table: "RouteTable | None", turn: LedgerRow) -> "RouterSection | None":
    if not (table and (entry := table.entries.get(turn.model))):
        return None
    if turn.control and entry.experiment and table.is_router(turn.arm or ""):
        entry = table.entries[turn.arm or ""]
    return entry.subagents if turn.kind == "subagent" and entry.subagents else entry.router


def _way_down(turn: LedgerRow, router: "RouterSection | None") -> str | None:
    """What would take the session off its forced or stronger model."""
    if turn.source == Source.FORCED:
        return "Run `shunt force --clear`, or stop sending the x-shunt-force-model header."
    if turn.source == Source.ASKED:
        return "The next prompt, which continues from the tier that the session had before."
    if turn.source in (Source.QUOTA, Source.CONTROL) or not _is_raised(turn, router):
        return None
    if turn.source in UNPINNED_SOURCES:
        return "This turn did not change the pin, so the next one is routed as usual."
    return router.way_down() if router else _NO_ROUTER


def _is_raised(turn: LedgerRow, router: "RouterSection | None") -> bool:
    if router and router.type == "ladder":
        tiers = router.ordered_tiers()
        served, start = router.tier_for(turn.target, turn.tier_name), router.start_tier
        return bool(served and start and tiers.index(served) > tiers.index(start))
    return turn.tier == "capable"
