"""Circuit breakers, and failures that come after a 200."""

import json
import sys
import time
from contextlib import closing

import pytest
import trio.testing

from tests.faults.kinds import PATHS, ask, ending
from tests.http.virtual import now, nowhere, replying, silent, stalling, upstream, virtual_daemon
from tests.support.cli import shunt
from tests.support.daemon import Response, eventually
from tests.support.judges import CAPABILITY, ESCALATION, escalate, with_judge
from tests.support.turns import OPUS, SONNET, STAGE, entry, keyed, turn
from tests.support.upstream import Handler, Raw, Reply, cut_after, frames, in_order

ERRORS = {
    "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    "chat": {"error": {"code": 529, "message": "Overloaded"}},
    "responses": {"type": "error", "code": "server_is_overloaded", "message": "Overloaded"},
}
OK = replying(Reply("ok"))


def erring(kind="anthropic", after=0, error=None):
    """A 200 with an error: in a stream `after` so many events of a sound reply."""
    error = error or ERRORS[kind]

    def answer(handler):
        if not handler.received.json.get("stream"):
            return handler.send(Raw(200, error))
        handler.start_stream()
        handler.write([b": PROCESSING\n\n", *frames(handler.received, Reply("Some words"))[:after]])
        handler.write(b"data: %b\n\n" % json.dumps(error).encode())
        return handler.end_stream()

    return answer


def breakers():
    return shunt("status", "--json").json["health"]


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The wall clock stands still, but for the seconds that a test adds."""
    wall = [time.time()]
    monkeypatch.setattr(time, "time", lambda: wall[0])

    def advance(seconds):
        wall[0] += seconds

    return advance


@pytest.fixture
def pair(serve, upstreams):
    """A daemon whose models `m` and `n` are on a first upstream with this script, then a spare."""

    def start(*answers, kind="anthropic"):
        first, spare = upstreams(in_order(*answers)), upstreams(in_order(Reply("spare")))
        model = SONNET if kind == "anthropic" else "small"
        models = entry("m", first=model, spare=SONNET) + entry("n", first=OPUS, spare=OPUS)
        return serve(keyed("first", first, kind) + keyed("spare", spare) + models), first

    return start


def served_by(daemon, model="m", **fields):
    return daemon.post(turn(model=model, stream=True, **fields)).headers["x-gateway-upstream"]


def virtual_pair(*answers):
    """The same pair on the virtual clock, for a first upstream that has to be waited for."""
    models = entry("m", first=SONNET, spare=SONNET) + entry("n", first=OPUS, spare=OPUS)
    return virtual_daemon(upstream("first") + upstream("spare") + models, first=answers)


async def virtually_served_by(daemon, model="m"):
    return (await daemon.post(turn(model=model, stream=True))).headers["x-gateway-upstream"]


@pytest.mark.parametrize(("answer", "status"), [(erring(after=4), 529), (cut_after(4), 502)])
def test_an_upstream_that_fails_in_mid_reply_is_tried_last_and_its_row_says_so(
    pair, answer, status
):
    daemon, _ = pair(answer)
    assert ending(daemon.post(turn(model="m", stream=True))) == "error event"
    assert served_by(daemon) == "spare"
    rows = [(row["upstream"], row["status"], row["outcome"]) for row in daemon.rows(2)]
    assert rows == [("first", status, "broken"), ("spare", 200, "ok")]


@pytest.mark.parametrize("kind", PATHS)
@pytest.mark.parametrize("api", PATHS)
def test_a_200_that_opens_with_an_error_fails_over(pair, api, kind, stream):
    daemon, _ = pair(erring(kind), kind=kind)
    response = ask(daemon, api, "m", stream=stream)
    assert (ending(response), response.headers["x-gateway-upstream"]) == ("whole", "spare")
    rows = [(row["status"], row["outcome"]) for row in daemon.rows(2)]
    assert (rows[0][0] >= 500, rows[0][1], rows[1]) == (True, "failed", (200, "ok"))


def test_an_error_about_the_request_is_relayed_and_blames_no_upstream(pair):
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": "No"}}
    daemon, _ = pair(erring(error=error))
    assert daemon.post(turn(model="m", stream=True)).events == [error]
    assert (daemon.rows(1)[0]["status"], breakers()) == (400, [])


def test_a_200_that_opens_with_an_error_falls_back_and_moves_no_pin(serve, anthropic, stream):
    anthropic.script = in_order(erring(), Reply("ok"), erring())
    daemon = serve(STAGE + "fallback = true")
    troubled = turn("Read!", "Read!", stream=stream)
    assert daemon.post(troubled, session="s").route == (SONNET, "fallback")
    both_failed = daemon.post(turn("Read", stream=stream), session="s")
    assert (both_failed.route, b"Overloaded" in both_failed.body) == ((SONNET, "fall_open"), True)


async def test_an_upstream_that_stalls_in_mid_reply_is_tried_last_too(autojump_clock):
    async with virtual_pair(stalling(4)) as daemon:
        assert ending(await daemon.post(turn(model="m", stream=True))) == "error event"
        assert await virtually_served_by(daemon) == "spare"
        rows = [(row.upstream, row.status, row.outcome) for row in daemon.rows]
        assert rows == [("first", 504, "broken"), ("spare", 200, "ok")]


async def test_only_one_probe_waits_for_an_upstream_that_never_answers(autojump_clock, clock):
    async with virtual_pair(silent, silent, OK) as daemon:
        assert [await virtually_served_by(daemon, model) for model in "mmn"] == ["spare"] * 3
        assert (len(daemon.calls["first"]), now()) == (1, 120)
        assert daemon.breakers[0]["cause"] == "gave no whole answer in 120 s"
        clock(121)
        assert daemon.breakers[0]["state"] == "half_open"
        answers = await daemon.post_at_once([turn(model="m", stream=True)] * 23)
        served = [(at, each.headers["x-gateway-upstream"]) for at, each in answers]
        assert served == [(120, "spare")] * 22 + [(240, "spare")]
        assert (len(daemon.calls["first"]), daemon.breakers[0]["failures"]) == (2, 2)
        clock(241)
        assert (await virtually_served_by(daemon), daemon.breakers) == ("first", [])


def test_status_says_why_an_upstream_is_tried_last(pair):
    daemon, _ = pair(Handler.reset)
    served_by(daemon)
    shown = " ".join(shunt("status").out.split())
    assert 'upstream "first" reset the connection; avoided for another' in shown


def test_the_wait_doubles_up_to_five_minutes(pair, clock):
    daemon, _ = pair(Raw(500))
    waits = []
    for _ in range(8):
        served_by(daemon)
        waits.append(breakers()[0]["retry_in_seconds"])
        clock(waits[-1])
    assert waits == [5, 10, 20, 40, 80, 160, 300, 300]


def test_one_models_trouble_leaves_the_others_alone(pair):
    daemon, _ = pair(Raw(429, {}, {"retry-after": "60"}), Reply("ok"))
    assert [served_by(daemon, model) for model in "mnm"] == ["spare", "first", "spare"]


def test_a_reply_that_began_before_a_failure_does_not_close_its_breaker(pair):
    def slow(handler):
        handler.start_stream()
        first.wait_until(lambda: len(first.requests) == 2)
        eventually(lambda: daemon.metric("shunt_upstream_calls_total", status="429"))
        handler.write(frames(handler.received, Reply("ok")))
        handler.end_stream()

    daemon, first = pair(slow, Raw(429, {}, {"retry-after": "60"}))
    with closing(daemon.open(turn(model="m", stream=True))) as earlier:
        assert first.wait_until(lambda: first.requests)
        assert served_by(daemon) == "spare"
        assert Response.read(earlier.getresponse()).text == "ok"
    assert breakers()[0]["retry_in_seconds"] == 60


def test_a_probe_whose_client_leaves_makes_way_for_the_next(pair, clock):
    daemon, first = pair(Raw(500), Handler.hang, Reply("ok"))
    served_by(daemon)
    clock(5)
    with closing(daemon.open(turn(model="m", stream=True))):
        assert first.wait_until(lambda: len(first.requests) == 2)
        assert served_by(daemon) == "spare"
    daemon.rows(4)
    assert served_by(daemon) == "first"


@pytest.mark.parametrize("headers", [{"retry-after": "60"}, {}])
def test_a_pool_that_is_out_of_quota_gets_one_call_a_turn(serve, upstreams, monkeypatch, headers):
    names = [f"KEY_{number}" for number in range(8)]
    for name in names:
        monkeypatch.setenv(name, f"secret-{name}")
    server = upstreams(in_order(Raw(429, {"error": {"message": "Slow down"}}, headers)))
    pool = keyed("pool", server).replace('key = "key-of-pool"', f"env = {json.dumps(names)}")
    daemon = serve(pool + entry("m", pool=SONNET))
    answers = [daemon.post(turn(model="m"), session=str(number)) for number in range(50)]
    assert {(answer.status, answer.error) for answer in answers} == {(429, "Slow down")}
    # The first turn has to find out.
    assert len(server.requests) == 8 + 49
    assert sorted(breaker["key"] for breaker in breakers()) == list(range(1, 9))
    assert "secret" not in shunt("status", "--json").out
    server.script = in_order(Reply("ok"))
    assert daemon.post(turn(model="m")).status == 200


async def test_fallback_does_not_wait_for_a_target_that_is_down(autojump_clock, clock):
    tables = upstream("local") + entry(SONNET, local=SONNET)
    async with virtual_daemon(STAGE + "fallback = true\n" + tables, local=[silent, OK]) as daemon:
        routes = [(await daemon.post(turn(stream=True))).route for _ in range(3)]
        assert (routes, len(daemon.calls["local"]), now()) == ([(OPUS, "fallback")] * 3, 1, 120)
        clock(121)
        assert (await daemon.post(turn(stream=True))).route == (SONNET, "no_signal")


@pytest.mark.parametrize("headers", [{"retry-after": "60"}, {}])
def test_a_revoked_key_does_not_stand_in_for_one_that_is_only_resting(
    serve, upstreams, monkeypatch, clock, headers
):
    monkeypatch.setenv("REVOKED", "revoked-key")
    monkeypatch.setenv("GOOD", "good-key")
    good = in_order(*[Raw(429, {}, headers)] * 3, Reply("ok"))
    server = upstreams(lambda sent: good(sent) if sent.credential == "good-key" else Raw(401))
    pool = keyed("pool", server).replace('key = "key-of-pool"', 'env = ["REVOKED", "GOOD"]')
    daemon = serve(pool + entry("m", pool=SONNET))
    statuses = []
    for seconds in (0, 0, 6, 0):
        clock(seconds)
        statuses.append(daemon.post(turn(model="m")).status)
    assert statuses == [429, 429, 429, 200]


def test_fallback_leaves_a_target_that_breaks_in_mid_reply(serve, anthropic):
    anthropic.script = in_order(erring(after=4), Reply("ok"))
    daemon = serve(STAGE + "fallback = true")
    routes = [daemon.post(turn(stream=True)).route for _ in range(2)]
    assert routes == [(SONNET, "no_signal"), (OPUS, "fallback")]


@pytest.mark.parametrize(("patience", "next_upstream"), [(29, "first"), (30, "spare")])
async def test_a_client_that_gives_up_after_30_seconds_shows_an_upstream_to_be_hung(
    autojump_clock, patience, next_upstream
):
    async with virtual_pair(silent, OK) as daemon:
        with closing(await daemon.open(turn(model="m", stream=True))):
            await trio.sleep(patience)
        await trio.testing.wait_all_tasks_blocked()
        assert await virtually_served_by(daemon) == next_upstream


async def test_a_held_turn_that_gets_no_answer_in_time_opens_a_breaker(autojump_clock):
    chain = upstream("hung") + upstream("spare") + entry(SONNET, hung=SONNET, spare=SONNET)
    text = with_judge(ESCALATION + "gated_max_duration_ms = 90000\n" + chain, nowhere())
    async with virtual_daemon(text, hung=[silent], bench=[replying(escalate(False))]) as daemon:
        sources = [(await daemon.post(turn(stream=True))).route[1] for _ in range(2)]
        assert sources == ["escalation_fallback", "escalation_weak"]
        assert (len(daemon.calls["hung"]), now()) == (1, 90)


async def test_a_judge_that_times_out_is_on_record(autojump_clock, stream):
    async with virtual_daemon(with_judge(CAPABILITY, nowhere()), bench=[silent]) as daemon:
        await daemon.post(turn(stream=stream))
        assert [breaker["cause"] for breaker in daemon.breakers] == ["gave no answer"]
        assert [row.outcome for row in daemon.rows] == ["cancelled", "ok"]


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/messages/batches"])
@pytest.mark.parametrize("breaking", [Handler.reset, Handler.cut])
def test_a_post_that_the_upstream_has_read_is_not_sent_again(serve, anthropic, path, breaking):
    anthropic.script = in_order(Raw(200, {"content": []}), breaking, Reply("again"))
    daemon = serve(STAGE)
    statuses = [daemon.post(turn(), path).status for _ in range(2)]
    assert (statuses, len(anthropic.requests), anthropic.connections) == ([200, 502], 2, 1)


def test_a_call_whose_connection_breaks_is_a_row(serve, anthropic):
    anthropic.script = in_order(Reply("ok"), Handler.reset)
    daemon = serve(STAGE)
    daemon.post(turn())
    daemon.post(turn())
    rows = [(row["status"], row["outcome"]) for row in daemon.rows(2)]
    assert rows == [(200, "ok"), (None, "failed")]


def test_a_get_is_sent_again(serve, anthropic):
    anthropic.script = in_order(Raw(200, {}), Handler.reset, Raw(200, {}))
    daemon = serve()
    assert [daemon.get("/v1/files").status for _ in range(2)] == [200, 200]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells what was acknowledged")
def test_a_post_is_sent_again_if_the_upstream_closed_before_it_came(serve, anthropic, monkeypatch):
    daemon = serve()
    daemon.post(turn())
    anthropic.drop_connections()
    assert anthropic.wait_until(lambda: not anthropic.open_connections)
    # As if the close were still on its way.
    monkeypatch.setattr("trio._socket._SocketType.is_readable", lambda self: False)
    assert (daemon.post(turn()).text, len(anthropic.requests)) == ("ok", 2)
