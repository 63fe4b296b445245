"""What `status` and `top` show of the live sessions."""

from collections.abc import Mapping
from heapq import nlargest

from cachetools import LRUCache
from msgspec.structs import asdict

from shunt.daemon.events import TurnFinished
from shunt.labels import LIVE_SECONDS
from shunt.routing.session import BLANK, SessionKey, SessionState, main_key
from shunt.wire.jsonio import Json

MAX_SHOWN = 256


class Excerpts:
    """The text behind each agent's last flip, for `why`. It is never saved."""

    def __init__(self) -> None:
        self._texts: LRUCache[SessionKey, str | None] = LRUCache(MAX_SHOWN)

    def record_turn(self, finished: TurnFinished) -> None:
        if finished.committed and finished.routed and finished.routed.decision.flip:
            turn = finished.turn
            key = SessionKey(turn.session, turn.client, turn.agent)
            self._texts[key] = finished.routed.decision.excerpt

    def get(self, key: SessionKey) -> str | None:
        return self._texts.get(key)


def live_sessions(states: Mapping[str, SessionState], client: str | None, now: float) -> list[Json]:
    """The live sessions of one client, or with None of all. Latest first."""
    live = [
        (key, summary)
        for key, state in states.items()
        if (summary := state.summary) and now - summary.last_turn < LIVE_SECONDS
        if client is None or SessionKey.parse(key).client == client
    ]
    return [
        SessionKey.parse(key)._asdict()
        | asdict(states.get(main_key(key), BLANK).name)
        | asdict(summary)
        | asdict(states[key].payment)
        for key, summary in nlargest(MAX_SHOWN, live, key=lambda item: item[1].last_turn)
    ]
