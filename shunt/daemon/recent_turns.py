"""Holding a client's query until the shared store has the turn that it has just made."""

import trio
from cachetools import LRUCache

from shunt.daemon.events import TurnFinished

# The pause between two batches of calls, and the time to write one.
_WRITTEN_SECONDS = 0.25
_MAX_CLIENTS = 4096


class RecentTurns:
    """It only waits, since a write for each status line would undo the batching."""

    def __init__(self) -> None:
        self._written_by = LRUCache[str | None, float](_MAX_CLIENTS)

    def record_turn(self, finished: TurnFinished) -> None:
        due = trio.current_time() + _WRITTEN_SECONDS
        self._written_by[finished.turn.client] = self._written_by[None] = due

    async def wait_until_written(self, client: str | None) -> None:
        """Waits for the client's last turn to be written, or with None for anyone's."""
        await trio.sleep_until(self._written_by.get(client, trio.current_time()))
