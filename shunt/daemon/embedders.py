"""The embedders that the config needs, and running them off the event loop."""

from collections.abc import Iterable, Sequence

import trio

from shunt.daemon.log import Log
from shunt.embedding import embedder
from shunt.embedding.embedder import EmbedderError


class Embedders:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._loaded: dict[str, embedder.Embedder] = {}
        # More threads would take the core that the streams run on.
        self._threads = trio.CapacityLimiter(1)

    def load(self, names: Iterable[str], *, download: bool) -> None:
        """Blocks. Raises `EmbedderError`."""
        for name in set(names) - self._loaded.keys():
            self._loaded[name] = embedder.load(name, download=download)

    async def embed(self, embedder: str, texts: Sequence[str]) -> list[list[float]] | None:
        try:
            run = self._loaded[embedder].embed
            return await trio.to_thread.run_sync(run, texts, limiter=self._threads)
        except EmbedderError:
            self._log.line(f"the embedder {embedder} failed")
            return None
