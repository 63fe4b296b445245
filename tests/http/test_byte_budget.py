"""`max_bytes_in_flight`: large requests take turns, small ones pass, and slow ones step aside."""

import gzip
import json
import tracemalloc

import h11
import pytest
import trio
import trio.testing

import shunt
from tests.faults.kinds import PATHS, body_for
from tests.http.test_client_timeouts import HEAD
from tests.http.virtual import now, replying, silent, stalling, upstream, virtual_daemon
from tests.support.turns import SONNET, entry, turn
from tests.support.upstream import Reply

BUDGET = "[server.limits]\nmax_bytes_in_flight = 1_000_000\n"
AFTER_10_SECONDS = [replying(Reply("ok"), after=10)]


def sized(kilobytes, **fields):
    return turn(model=SONNET, task="x" * kilobytes * 1000, **fields)


async def begin_upload(daemon, kilobytes, sent):
    """Returns the client, and the bytes that it has yet to send."""
    client, body = daemon.connect(), json.dumps(sized(kilobytes)).encode()
    await client.write(HEAD + b"content-length: %d\r\n\r\n" % len(body) + body[: sent * 1000])
    await trio.testing.wait_all_tasks_blocked()
    return client, body[sent * 1000 :]


async def post_in_order(daemon, bodies):
    """The second at which each is answered."""
    times = {}

    async def post(index):
        assert (await daemon.post(bodies[index])).status == 200
        times[index] = now()

    async with trio.open_nursery() as nursery:
        for index in range(len(bodies)):
            nursery.start_soon(post, index)
            await trio.testing.wait_all_tasks_blocked()
    return [times[index] for index in range(len(bodies))]


async def test_large_turns_are_served_in_their_order_and_small_ones_pass(autojump_clock):
    async with virtual_daemon(BUDGET, others=AFTER_10_SECONDS) as daemon:
        # The third would fit beside the first, but the second came before it.
        bodies = [sized(600), sized(900), sized(300), sized(300), sized(200)]
        assert await post_in_order(daemon, bodies) == [10, 20, 30, 30, 10]


async def test_a_turn_larger_than_the_budget_goes_alone(autojump_clock):
    config = BUDGET.replace("1_000_000", "400_000")
    async with virtual_daemon(config, others=AFTER_10_SECONDS) as daemon:
        assert await post_in_order(daemon, [sized(300), sized(900), sized(300)]) == [10, 20, 30]


async def test_a_reply_that_has_begun_takes_no_room(autojump_clock):
    async with virtual_daemon(BUDGET, others=[stalling(3), replying(Reply("ok"))]) as daemon:
        await daemon.open(sized(900, stream=True))
        assert await post_in_order(daemon, [sized(900)]) == [0]


async def test_a_turn_that_finds_no_room_in_a_minute_is_told_to_retry(autojump_clock):
    async with virtual_daemon(BUDGET, others=[silent, replying(Reply("ok"))]) as daemon:
        first = await daemon.open(sized(900))
        client, _ = await begin_upload(daemon, 900, sent=100)
        refused = await client.response()
        assert (refused.status, refused.headers["retry-after"], now()) == (503, "5", 60)
        assert "max_bytes_in_flight, which is 1000000" in refused.error
        first.close()
        assert await post_in_order(daemon, [sized(900)]) == [60]


async def test_a_turn_in_another_api_counts_twice(autojump_clock):
    config = BUDGET + upstream("own") + entry("plain", own=SONNET)
    async with virtual_daemon(config, others=AFTER_10_SECONDS) as daemon:
        await daemon.open(body_for("chat", "plain", task="x" * 400_000), PATHS["chat"])
        assert await post_in_order(daemon, [sized(300) | {"model": "plain"}]) == [20]


async def test_a_compressed_turn_counts_at_its_full_size(autojump_clock):
    body = gzip.compress(json.dumps(sized(600)).encode())
    async with virtual_daemon(BUDGET, others=AFTER_10_SECONDS) as daemon:
        head = HEAD + b"content-encoding: gzip\r\ncontent-length: %d\r\n\r\n" % len(body)
        await daemon.connect().write(head + body)
        await trio.testing.wait_all_tasks_blocked()
        assert await post_in_order(daemon, [sized(300), sized(600)]) == [10, 20]


@pytest.mark.parametrize(("sent", "waited"), [(1, 0), (100, 1)])
async def test_a_slow_upload_steps_aside_and_is_still_served(autojump_clock, sent, waited):
    async with virtual_daemon(BUDGET) as daemon:
        client, rest = await begin_upload(daemon, 900, sent)
        assert await post_in_order(daemon, [sized(900), sized(900)]) == [waited, waited]
        for start in range(0, len(rest), 100_000):
            await trio.sleep(30)
            await client.write(rest[start : start + 100_000])
        assert (await client.response()).status == 200


async def test_slow_uploads_that_hold_too_much_are_refused_only_while_others_wait(autojump_clock):
    async with virtual_daemon(BUDGET) as daemon:
        larger, _ = await begin_upload(daemon, 400, sent=300)
        smaller, rest = await begin_upload(daemon, 400, sent=100)
        await trio.sleep(30)
        assert await post_in_order(daemon, [sized(900)]) == [30.25]
        refused = await larger.response()
        assert (refused.status, refused.headers["retry-after"]) == (503, "5")
        await smaller.write(rest)
        assert (await smaller.response()).status == 200


async def test_a_body_that_comes_a_byte_at_a_time_takes_about_its_size(autojump_clock):
    async with virtual_daemon() as daemon:
        client, _ = await begin_upload(daemon, 100, sent=1)
        tracemalloc.start()
        try:
            for _ in range(1000):
                await client.write(b"x")
                await trio.testing.wait_all_tasks_blocked()
            in_h11 = tracemalloc.Filter(True, f"{h11.__path__[0]}/*")
            in_shunt = tracemalloc.Filter(True, f"{shunt.__path__[0]}/*")
            traces = tracemalloc.take_snapshot().filter_traces([in_h11, in_shunt]).traces
        finally:
            tracemalloc.stop()
        assert sum(trace.size for trace in traces) < 20_000
