"""The daemon of one run. It has a port of its own, and writes to none of the user's files."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path

import trio

from shunt.config.document import LoadedConfig
from shunt.daemon.endpoints import Endpoints
from shunt.daemon.events import TurnFinished
from shunt.daemon.gateway import Gateway
from shunt.daemon.log import Log
from shunt.daemon.options import Options
from shunt.http.exchange import Exchange
from shunt.http.listeners import open_listeners
from shunt.http.server import HttpServer
from shunt.wire.errors import ApiError


class _LimitedEndpoints(Endpoints):
    def __init__(self, gateway: Gateway, may_spend: Callable[[], bool]) -> None:
        super().__init__(gateway, None, on_loopback=True)
        self._may_spend = may_spend

    async def handle(self, exchange: Exchange) -> None:
        if exchange.method == "POST" and not self._may_spend():
            raise ApiError(429, "this eval has reached its --max-usd; do not retry")
        await super().handle(exchange)


@asynccontextmanager
async def serving(
    config: LoadedConfig,
    folder: Path,
    on_turn: Callable[[TurnFinished], None],
    may_spend: Callable[[], bool],
) -> AsyncIterator[str]:
    """Gives its URL. By the end, `on_turn` has had every turn, even one that was cut off."""
    with closing(Log(folder / "shunt.log", echo=False)) as log:
        # Loading an embedder blocks.
        gateway = await trio.to_thread.run_sync(partial(Gateway, Options(), log, loaded=config))
        with closing(gateway):
            await gateway.warm_up()
            gateway.accounting.listeners.append(on_turn)
            server = HttpServer(_LimitedEndpoints(gateway, may_spend), log)
            [listener] = open_listeners("127.0.0.1", 0)
            with listener:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(server.serve, [listener])
                    yield url
                    server.stop(0, accept_queued=False)
