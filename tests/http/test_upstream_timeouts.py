"""How long the daemon waits for an upstream or a judge, and what its client sees meanwhile."""

import json

import pytest
import trio

from tests.faults.kinds import KINDS, PATHS, config, content_judge, ending
from tests.http.virtual import (
    PING,
    now,
    nowhere,
    replying,
    silent,
    stalling,
    upstream,
    virtual_daemon,
)
from tests.support.judges import ADVISOR, CAPABILITY, chance, with_judge
from tests.support.turns import OPUS, SONNET, entry, turn
from tests.support.upstream import Reply

STREAMED = turn(model="m", stream=True)
PINGED = b'"ping"'
OVERLOADED = {
    "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}},
    "chat": {"error": {"code": 529, "message": "Busy"}},
    "responses": {"type": "error", "code": "server_is_overloaded", "message": "Busy"},
}


async def content(call):
    await replying(content_judge(call.request))(call)


def of_every_kind(answer, **options):
    return virtual_daemon(
        config(nowhere(), nowhere(), **options), others=[answer], judges=[content]
    )


async def endings(daemon, stream):
    """For each kind of turn, how it ended and how long it took."""
    found = {}
    for api, model in KINDS:
        began = now()
        response = await daemon.ask(api, model, stream=stream)
        found[api, model] = ending(response), now() - began
    return found


def expected(live, held):
    return {(api, model): held if model == "held" else live for api, model in KINDS}


def with_a_spare(answer, kind="anthropic"):
    """The model `m` is on an upstream that gives this answer, and then on a sound one."""
    chain = entry("m", first=SONNET if kind == "anthropic" else "small", spare=SONNET)
    text = upstream("first", kind) + upstream("spare") + chain
    return virtual_daemon(text, first=[answer], spare=[replying(Reply("spare"))])


def judged(text, *answers, **scripts):
    return virtual_daemon(with_judge(text, nowhere()), bench=answers, **scripts)


def dripping(seconds, times=999):
    """Pings at this interval, so many times, and then replies."""

    async def answer(call):
        await call.start()
        for _ in range(times):
            await call.write(PING if call.request.json.get("stream") else b" ")
            await trio.sleep(seconds)
        await call.write(call.body_of(Reply("At last")))
        await call.end()

    return answer


async def test_a_stream_that_has_no_headers_in_2_minutes_is_a_504(autojump_clock):
    # A held turn's own stream opens at that very moment, so it may end either way.
    async with of_every_kind(silent) as daemon:
        found = await endings(daemon, stream=True)
        assert found.pop(("anthropic", "held"))[1] == 120
        assert set(found.values()) == {(504, 120)}


@pytest.mark.parametrize(
    ("ttfb", "stream", "limit"), [(7, True, 7), (7, False, 600), (700, False, 700)]
)
async def test_upstream_ttfb_ms_gives_a_whole_reply_at_least_10_minutes(
    autojump_clock, ttfb, stream, limit
):
    head = f"[server.timeouts]\nupstream_ttfb_ms = {ttfb}000\n"
    async with of_every_kind(silent, head=head, bounds="gated_max_duration_ms = 999000") as daemon:
        assert await endings(daemon, stream) == dict.fromkeys(KINDS, (504, limit))


async def test_an_upstream_that_answers_just_in_time_is_heard(autojump_clock):
    async with with_a_spare(replying(Reply("first"), after=119)) as daemon:
        assert (await daemon.post(STREAMED)).text == "first"


async def test_an_error_whose_body_never_ends_keeps_its_status(autojump_clock):
    async def answer(call):
        await call.start(429)
        await trio.sleep_forever()

    async with virtual_daemon(anthropic=[answer]) as daemon:
        response = await daemon.post(STREAMED)
        assert (response.status, now()) == (429, 120)
        assert "gave no whole answer in 120 s" in response.error


@pytest.mark.parametrize(("stream", "end"), [(True, "error event"), (False, 504)])
async def test_a_reply_may_be_silent_for_10_minutes_and_a_held_one_for_1(
    autojump_clock, stream, end
):
    async with of_every_kind(stalling(2)) as daemon:
        assert await endings(daemon, stream) == expected((end, 600), held=(502, 60))


async def test_both_silences_can_be_set(autojump_clock):
    head = "[server.timeouts]\nupstream_idle_ms = 7000\n"
    async with of_every_kind(stalling(2), head=head, bounds="gated_idle_ms = 9000") as daemon:
        assert await endings(daemon, stream=False) == expected((504, 7), held=(502, 9))


async def test_a_reply_that_keeps_coming_may_take_any_time(autojump_clock):
    async with virtual_daemon(anthropic=[dripping(599, times=3)]) as daemon:
        assert ((await daemon.post(STREAMED)).text, now()) == ("At last", 3 * 599)


async def test_a_finished_stream_waits_1_second_for_its_upstream_to_end(autojump_clock):
    async with of_every_kind(stalling(999)) as daemon:
        assert await endings(daemon, stream=True) == dict.fromkeys(KINDS, ("whole", 1))


def erring_after_its_opening(kind, seconds):
    async def answer(call):
        await call.start()
        await call.write(b": PROCESSING\n\n", call.frames()[0])
        await trio.sleep(seconds)
        await call.write(b"data: %b\n\n" % json.dumps(OVERLOADED[kind]).encode())
        await call.end()

    return answer


@pytest.mark.parametrize("kind", PATHS)
async def test_an_error_within_half_a_second_of_the_opening_event_fails_over(autojump_clock, kind):
    async with with_a_spare(erring_after_its_opening(kind, 0.49), kind) as daemon:
        response = await daemon.post(STREAMED)
        starts = [event for event in response.events if event["type"] == "message_start"]
        assert (response.text, len(starts)) == ("spare", 1)


async def test_an_opening_event_is_kept_back_for_no_longer(autojump_clock):
    async with with_a_spare(erring_after_its_opening("anthropic", 9)) as daemon:
        client = daemon.connect()
        assert ending(await client.post(STREAMED)) == "error event"
        assert (client.times_of(b"message_start"), daemon.calls["spare"]) == ([0.5], [])


async def test_content_is_not_kept_back_and_a_ping_follows_each_15_seconds_of_silence(
    autojump_clock,
):
    async def answer(call):
        *opening, delta, stop, last_delta, last = call.frames()
        await call.start()
        for frames, pause in ((opening, 14), ([delta], 40), ([stop, last_delta, last], 0)):
            await call.write(*frames)
            await trio.sleep(pause)
        await call.end()

    async with with_a_spare(answer) as daemon:
        client = daemon.connect()
        assert (await client.post(STREAMED)).text == "Some words"
        assert client.arrivals[0][0] == 0
        assert [time for time in client.times_of(PINGED) if time] == [14 + 15, 14 + 30]


async def test_a_client_gets_pings_while_a_stream_has_yet_to_open(autojump_clock):
    async with with_a_spare(stalling(0)) as daemon:
        client = daemon.connect()
        response = await client.post(STREAMED)
        assert (response.events[0]["type"], response.text, now()) == ("ping", "spare", 600)
        assert client.times_of(PINGED)[:39] == list(range(15, 600, 15))


@pytest.mark.parametrize(("fail_open", "last"), [("true", "message_stop"), ("false", "error")])
async def test_a_hold_of_2_minutes_opens_the_stream_with_pings(autojump_clock, fail_open, last):
    async with judged(
        f"{ADVISOR}fail_open = {fail_open}\njudge_timeout_ms = 140000\n", silent
    ) as daemon:
        client = daemon.connect()
        response = await client.post(turn(stream=True))
        assert (response.status, response.route) == (200, (None, None))
        assert (response.events[0]["type"], response.events[-1]["type"]) == ("ping", last)
        assert [time for time, _ in client.arrivals][:3] == [120, 135, 140]


async def test_pings_keep_a_held_turn_from_counting_as_idle(autojump_clock):
    scripts = {"anthropic": [dripping(59, times=2)]}
    async with judged(ADVISOR, replying(Reply("APPROVE")), **scripts) as daemon:
        response = await daemon.post(turn(stream=True))
        assert (response.text, response.route[1], now()) == ("At last", "advisor_approve", 118)


@pytest.mark.parametrize(("stream", "end"), [(True, "error event"), (False, 502)])
async def test_a_held_turn_that_drips_for_ever_is_given_up_after_10_minutes(
    autojump_clock, stream, end
):
    async with judged(ADVISOR, silent, anthropic=[dripping(59)]) as daemon:
        response = await daemon.post(turn(stream=stream))
        assert (ending(response), now()) == (end, 600)
        assert b"took over 600000 ms" in response.body


@pytest.mark.parametrize("answer", [silent, dripping(1)], ids=["silent", "dripping"])
@pytest.mark.parametrize(("key", "limit"), [("", 30), ("judge_timeout_ms = 1500\n", 1.5)])
async def test_a_judge_has_30_seconds_in_all(autojump_clock, answer, key, limit):
    async with judged(CAPABILITY + key, answer) as daemon:
        assert (await daemon.post(turn())).route == (OPUS, "classifier_fail_open")
        assert daemon.turns[0].routed.decision.judge_outcome == "timeout"
        assert daemon.calls["bench"][0].ended == now() == limit


async def test_a_judge_that_answers_just_in_time_is_heard(autojump_clock):
    async with judged(CAPABILITY, replying(chance(1), after=29.9)) as daemon:
        assert (await daemon.post(turn())).route == (SONNET, "llm-classifier")
