"""How long the daemon waits for a client, and for the turns under way when it stops."""

import json

import pytest
import trio

from shunt.daemon.options import DRAIN_SECONDS
from tests.faults.kinds import KINDS, PATHS, body_for, config, content_judge
from tests.http.virtual import now, nowhere, replying, silent, virtual_daemon
from tests.support.turns import SONNET, turn
from tests.support.upstream import Reply

HEAD = b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\nanthropic-version: 2023-06-01\r\n"
TURN = turn(model=SONNET)


async def test_a_connection_that_sends_nothing_is_closed_after_30_seconds(autojump_clock):
    async with virtual_daemon() as daemon:
        assert (await daemon.connect().wait_closed(), now()) == (b"", 30)


async def test_the_headers_get_30_seconds_from_their_first_byte_however_they_drip(autojump_clock):
    async with virtual_daemon() as daemon:
        client = daemon.connect()
        for piece in (HEAD, b"x-api-key: ", b"sk-secret"):
            await trio.sleep(10)
            await client.write(piece)
        response = await client.response()
        assert (response.status, response.headers["connection"], now()) == (408, "close", 10 + 30)
        assert response.error == "the request's headers took over 30 s"


async def test_a_body_may_be_silent_for_60_seconds(autojump_clock):
    async with virtual_daemon() as daemon:
        client = daemon.connect()
        await client.write(HEAD + b"content-length: 99\r\n\r\n{")
        await trio.sleep(59)
        await client.write(b'"sk-secret')
        response = await client.response()
        assert (response.status, response.headers["connection"], now()) == (408, "close", 59 + 60)
        assert response.error == "the request's body was silent for 60 s"


async def test_a_body_that_keeps_coming_may_take_any_time(autojump_clock):
    body = json.dumps(TURN).encode()
    async with virtual_daemon() as daemon:
        client = daemon.connect()
        await client.write(HEAD + b"content-length: %d\r\n\r\n" % len(body))
        for start in range(0, len(body), 20):
            await trio.sleep(59)
            await client.write(body[start : start + 20])
        assert (await client.response()).text == "ok"
        assert now() > 600


async def test_a_refused_client_gets_2_seconds_to_finish_sending(autojump_clock):
    async with virtual_daemon() as daemon:
        client = daemon.connect()
        await client.write(HEAD + b"content-length: 999999999\r\n\r\n")
        assert (await client.response()).status == 413
        with pytest.raises(trio.BrokenResourceError):
            while True:
                await trio.sleep(0.3)
                await client.write(b"more")
        assert now() == 2.1


async def test_a_connection_is_kept_for_10_minutes_after_each_answer(autojump_clock):
    async with virtual_daemon() as daemon:
        client = daemon.connect()
        assert (await client.post(TURN)).text == "ok"
        await trio.sleep(599)
        assert (await client.post(TURN)).text == "ok"
        assert (await client.wait_closed(), now()) == (b"", 599 + 600)


@pytest.mark.parametrize(("api", "model"), [kind for kind in KINDS if kind[1] != "held"])
async def test_a_client_that_never_reads_holds_the_upstream_back_for_10_minutes(
    autojump_clock, api, model
):
    async def flood(call):
        frames = call.frames("x" * 100_000)
        middle = next(at for at, frame in enumerate(frames) if b"xxx" in frame)
        await call.start()
        await call.write(*frames[:middle])
        # Far more than the system's socket buffers hold.
        for _ in range(500):
            await call.write(frames[middle])
        drained.set()

    async def judge(call):
        await replying(content_judge(call.request))(call)

    drained = trio.Event()
    text = config(nowhere(), nowhere(), "[server]\nmax_concurrent_requests = 1\n")
    async with virtual_daemon(text, others=[flood], judges=[judge]) as daemon:
        await daemon.open(body_for(api, model, stream=True), PATHS[api])
        await trio.sleep(599)
        assert (await daemon.ask("anthropic", "judge")).status == 503
        await trio.sleep(2)
        assert [(each.status, each.seconds) for each in daemon.turns] == [(499, 600)]
        [flooded] = (calls[0] for name, calls in daemon.calls.items() if name != "judges")
        assert (flooded.ended, drained.is_set()) == (600, False)
        assert (await daemon.ask("anthropic", "judge")).status == 200


async def test_a_stop_lets_a_turn_finish_and_then_waits_no_longer(autojump_clock):
    async with virtual_daemon(anthropic=[replying(Reply("late"), after=29)]) as daemon:
        client = await daemon.open(TURN)
        daemon.server.stop(DRAIN_SECONDS)
        response = await client.response()
        assert (response.text, response.headers["connection"]) == ("late", "close")
        await daemon.stopped.wait()
        assert now() == 29


@pytest.mark.parametrize(("second_stop", "end"), [(3600, 30), (5, 10 + 5)])
async def test_a_stop_cuts_turns_off_after_30_seconds_which_another_can_only_shorten(
    autojump_clock, second_stop, end
):
    async with virtual_daemon(anthropic=[silent]) as daemon:
        client = await daemon.open(TURN)
        daemon.server.stop(DRAIN_SECONDS)
        await trio.sleep(10)
        daemon.server.stop(second_stop)
        assert await client.wait_closed() == b""
        await daemon.stopped.wait()
        assert (now(), [row.outcome for row in daemon.rows]) == (end, ["cancelled"])


@pytest.mark.parametrize(("used", "grace"), [(True, 0.1), (False, 1)], ids=["kept", "new"])
async def test_at_a_stop_an_idle_connection_has_a_moment_to_bring_a_request(
    autojump_clock, used, grace
):
    async with virtual_daemon() as daemon:
        prompt, idle = daemon.connect(), daemon.connect()
        for client in (prompt, idle) if used else ():
            await client.post(TURN)
        await trio.sleep(5)
        daemon.server.stop(DRAIN_SECONDS)
        await trio.sleep(grace * 0.9)
        assert (await prompt.post(TURN)).headers["connection"] == "close"
        assert (await idle.wait_closed(), now()) == (b"", 5 + grace)
