"""The host that replay gives the routing core. It answers from the transcript."""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from shunt.config.routers.base import JudgeBounds
from shunt.config.table import RouteTable
from shunt.embedding.embedder import Embedder, load
from shunt.replay.recorded import RecordedTurn
from shunt.routing.core import RoutingCore
from shunt.routing.decision import RoutedTurn
from shunt.routing.host import Answer, Held, Question
from shunt.routing.turn import Turn

if TYPE_CHECKING:
    from shunt.upstream.judge import JudgeClient


class _NotRecorded(Exception):
    """A router wants a reply or a verdict that the transcript lacks."""


class OfflineHost:
    def __init__(self, table: RouteTable, logged: RecordedTurn | None, live_judges: bool) -> None:
        self._table = table
        self._live_judges = live_judges
        self._reply = logged.reply if logged else None
        self._answers = deque(logged.answers if logged else ())
        self._held = deque(logged.held if logged else ())

    @property
    def live(self) -> bool:
        return bool(self._live_judges or self._answers or self._held)

    async def ask(self, question: Question, bounds: JudgeBounds) -> Answer:
        return self._consult(lambda client: client.ask(question, bounds))

    async def encode(self, encoder: str, text: str, timeout_ms: int) -> Answer:
        return self._consult(lambda client: client.encode(encoder, text, timeout_ms))

    def _consult(self, call: Callable[["JudgeClient"], Awaitable[Answer]]) -> Answer:
        if self._answers:
            return self._answers.popleft()
        if not self._live_judges:
            raise _NotRecorded
        from shunt.upstream.judge import run_once  # Loads trio.

        return run_once(self._table, call)

    async def hold(self, target: str, bounds: JudgeBounds) -> Held:
        if self._held:
            return self._held.popleft()
        if not self._reply:
            raise _NotRecorded
        return Held("ok", self._reply())

    async def embed(self, embedder: str, texts: Sequence[str]) -> list[list[float]] | None:
        return _vectors(embedder, tuple(texts))


def decide(core: RoutingCore, turn: Turn, logged: RecordedTurn, *, live_judges: bool) -> RoutedTurn:
    try:
        return _run(core, turn, OfflineHost(core.table, logged, live_judges))
    except _NotRecorded:
        return _run(core, turn, OfflineHost(core.table, None, False))


def _run(core: RoutingCore, turn: Turn, host: OfflineHost) -> RoutedTurn:
    # This host never waits, so the coroutine ends in one step and needs no event loop.
    try:
        core.decide(turn, host).send(None)
    except StopIteration as done:
        routed: RoutedTurn = done.value
        return routed
    raise RuntimeError("a router waited on something other than its host")


# Each file gets new routers, which ask for the vectors of the same examples.
@lru_cache(maxsize=64)
def _vectors(embedder: str, texts: tuple[str, ...]) -> list[list[float]]:
    return _embedder(embedder).embed(texts)


@cache
def _embedder(name: str) -> Embedder:
    return load(name, download=False)
