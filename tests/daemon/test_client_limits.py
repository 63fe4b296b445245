"""One client's requests at once, and the delay after wrong tokens."""

from contextlib import closing

import pytest
import trio

from shunt.daemon.client_limits import (
    FORGET_SECONDS,
    FREE_REFUSALS,
    MAX_DELAY_SECONDS,
    MAX_DELAYED_REQUESTS,
)
from tests.http import virtual
from tests.support.daemon import eventually
from tests.support.turns import HAIKU, SONNET, entry, turn
from tests.support.upstream import Handler, Reply, in_order

ANN, CI = {"x-shunt-token": "token-of-ann"}, {"x-shunt-token": "token-of-ci"}


@pytest.fixture(autouse=True)
def tokens(home, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:token-of-ann,ci:token-of-ci")


def test_a_client_at_its_limit_holds_up_only_its_own_turns(serve, anthropic):
    anthropic.script = in_order(Handler.hang, Reply("ok"))
    daemon = serve("[server.auth]\nmax_concurrent_per_client = 1\n")
    with closing(daemon.open(turn(model=HAIKU), headers=ANN)):
        assert anthropic.wait_until(lambda: anthropic.requests)
        refused = daemon.post(turn(model=HAIKU), headers=ANN)
        assert (refused.status, refused.headers["retry-after"]) == (503, "1")
        assert "max_concurrent_per_client" in refused.error
        assert daemon.get("/v1/files", ANN).status == 503
        assert daemon.post({}, "/team/status", ANN).status == 200
        assert daemon.post(turn(model=HAIKU), headers=CI).status == 200
    eventually(lambda: daemon.post(turn(model=HAIKU), headers=ANN).status == 200)


KEYED = "[server]\nmax_concurrent_requests = 2\n[server.auth]\n" + entry("m", work=SONNET)


def team():
    return virtual.virtual_daemon(KEYED + virtual.upstream("work"))


async def timed(daemon, headers, model="m"):
    began = trio.current_time()
    response = await daemon.post(turn(model=model), headers=headers)
    return response.status, trio.current_time() - began


@pytest.mark.parametrize(
    "wrong",
    [{"x-shunt-token": "guess"}, {"x-api-key": "guess"}, {"x-api-key": "shunt_ct_guess"}],
    ids=str,
)
async def test_wrong_tokens_wait_ever_longer_until_a_quiet_minute(autojump_clock, wrong):
    async with team() as daemon:
        statuses, waits = zip(*[await timed(daemon, wrong) for _ in range(20)], strict=True)
        assert set(statuses) == {401}
        assert waits == (*[0] * FREE_REFUSALS, 0.125, 0.25, 0.5, 1, 2, *[MAX_DELAY_SECONDS] * 5)
        await trio.sleep(FORGET_SECONDS)
        assert await timed(daemon, wrong) == (401, 0)


async def test_a_login_that_passes_through_is_not_a_wrong_token(autojump_clock):
    async with team() as daemon:
        for _ in range(2 * FREE_REFUSALS):
            assert await timed(daemon, {"x-api-key": "a-login"}, HAIKU) == (200, 0)
        assert await timed(daemon, {"x-shunt-token": "guess"}) == (401, 0)


async def test_a_flood_of_guesses_holds_few_connections_and_no_neighbour(autojump_clock):
    async with team() as daemon:
        for _ in range(FREE_REFUSALS + MAX_DELAYED_REQUESTS):
            await daemon.open(turn(model="m"), headers={"x-api-key": "guess"})
        assert await timed(daemon, {"x-api-key": "guess"}) == (429, 0)
        assert await timed(daemon, ANN) == (200, 0)
        await trio.sleep(MAX_DELAY_SECONDS + 1)
        assert await timed(daemon, {"x-api-key": "guess"}) == (401, MAX_DELAY_SECONDS)
