"""Chains, account pools, and a router's fallback."""

import pytest

from shunt.upstream import health
from tests.support.turns import OPUS, SONNET, STAGE, entry, keyed, turn
from tests.support.upstream import Handler, Raw, Reply, cut_after, in_order

PASSTHROUGH = '[[upstreams]]\nname = "{}"\nbase_url = "{}"\nauth = "passthrough"\n'


def failing(status, **headers):
    return Raw(status, {"error": {"message": f"said {status}"}}, headers)


@pytest.fixture
def chain(serve, upstreams):
    """A daemon whose model `m` has one upstream per answer."""

    def start(*answers, server=""):
        servers = [upstreams(in_order(answer)) for answer in answers]
        names = {f"u{number}": SONNET for number in range(len(servers))}
        tables = "".join(map(keyed, names, servers))
        return serve(server + tables + entry("m", **names)), servers

    return start


@pytest.mark.parametrize("answer", [*map(failing, (429, 401, 403, 404, 500, 529)), Handler.reset])
def test_the_next_upstream_serves_and_the_failed_one_is_tried_last(chain, answer):
    daemon, (first, second) = chain(answer, Reply("second"))
    for _ in range(2):
        response = daemon.post(turn(model="m"))
        assert (response.text, response.headers["x-gateway-upstream"]) == ("second", "u1")
    assert (len(first.requests), second.requests[0].credential) == (1, "key-of-u1")


@pytest.mark.parametrize("answer", [failing(400), failing(413), cut_after(2)])
def test_there_is_no_failover_on_another_4xx_or_after_a_2xx(chain, answer):
    daemon, (_, second) = chain(answer, Reply("second"))
    daemon.post(turn(model="m", stream=True))
    assert not second.requests


@pytest.mark.parametrize(
    ("statuses", "relayed"),
    [((500, 404, 401, 429), 429), ((404, 403, 503), 403), ((500, 404), 404)],
)
def test_the_most_useful_failure_is_relayed(chain, statuses, relayed):
    daemon, _ = chain(Handler.reset, *map(failing, statuses))
    response = daemon.post(turn(model="m"))
    assert (response.status, response.error) == (relayed, f"said {relayed}")


def test_no_answer_is_a_502_that_names_the_upstream_and_the_cause(serve, dead_url):
    response = serve(keyed("work", dead_url) + entry("m", work=SONNET)).post(turn(model="m"))
    assert response.status == 502
    assert response.error == f'upstream "work" ({SONNET}) cannot be reached: Connection refused'


def test_late_headers_fail_over_and_then_give_504(chain):
    # Long enough for a busy machine to send each request.
    quick = "[server.timeouts]\nupstream_ttfb_ms = 1000\n"
    daemon, servers = chain(Handler.hang, Handler.hang, server=quick)
    assert daemon.post(turn(model="m", stream=True)).status == 504
    for server in servers:
        assert server.wait_until(lambda: server.requests and not server.open_connections)  # noqa: B023


def test_a_step_is_first_again_once_its_retry_after_has_passed(chain, monkeypatch):
    monkeypatch.setattr(health, "BACKOFF_SECONDS", 3600)
    for retry_after, tries in [("0", 2), ("Wed, 21 Oct 2015 07:28:00 GMT", 2), ("60", 1)]:
        daemon, (first, _) = chain(failing(429, **{"retry-after": retry_after}), Reply("ok"))
        for _ in range(2):
            daemon.post(turn(model="m"))
        assert len(first.requests) == tries
        daemon.stop()


def test_a_token_count_uses_the_first_upstream_alone(chain):
    daemon, (_, second) = chain(failing(500), Reply("ok"))
    body = {"model": "m", "messages": turn()["messages"]}
    assert daemon.post(body, "/v1/messages/count_tokens").status == 500
    assert not second.requests


def test_a_passthrough_401_is_the_callers_own(serve, upstreams):
    own, spare = upstreams(in_order(failing(401))), upstreams()
    tables = PASSTHROUGH.format("own", own.url) + keyed("spare", spare)
    daemon = serve(tables + entry("m", own=SONNET, spare=SONNET))
    assert [daemon.post(turn(model="m")).status for _ in range(2)] == [401, 401]
    assert not spare.requests


def test_the_callers_credential_goes_to_one_origin_only(serve, upstreams):
    first, second = upstreams(in_order(failing(500))), upstreams(in_order(failing(401)))
    second.strict = False
    tables = PASSTHROUGH.format("a", first.url) + PASSTHROUGH.format("b", second.url)
    daemon = serve(tables + entry("m", a=SONNET, b=SONNET))
    assert [daemon.post(turn(model="m")).status for _ in range(2)] == [500, 500]
    assert {request.credential for request in first.requests} == {"callers-key"}
    assert {request.credential for request in second.requests} == {""}


@pytest.fixture
def pool(serve, upstreams, monkeypatch):
    for name in "ABC":
        monkeypatch.setenv(f"KEY_{name}", f"pool-key-{name}")
    server, spare = upstreams(), upstreams()
    tables = keyed("pool", server).replace(
        'key = "key-of-pool"', 'env = ["KEY_A", "KEY_B", "KEY_C"]'
    )
    daemon = serve(tables + keyed("spare", spare) + entry("m", pool=SONNET, spare=SONNET))

    def keys_tried(session):
        before = len(server.requests)
        assert daemon.post(turn(model="m"), session=session).status == 200
        return [request.credential for request in server.requests[before:]]

    return keys_tried, server, spare


def test_sessions_spread_over_a_pool_and_each_sticks_to_its_key(pool):
    keys_tried, _, _ = pool
    first = {session: keys_tried(session) for session in "abcdefghij"}
    assert first == {session: keys_tried(session) for session in first}
    assert len({key for [key] in first.values()}) == 3


@pytest.mark.parametrize("status", [429, 401])
def test_a_session_moves_to_the_next_key_and_stays(pool, status):
    keys_tried, server, spare = pool
    [own] = keys_tried("s")
    refusal = failing(status, **{"retry-after": "0"})
    server.script = lambda request: refusal if request.credential == own else Reply("ok")
    tried, moved_to = keys_tried("s")
    server.script = in_order(Reply("ok"))
    assert (tried, keys_tried("s"), spare.requests) == (own, [moved_to], [])


def test_an_outage_skips_the_other_keys_and_moves_no_session(pool):
    keys_tried, server, spare = pool
    [own] = keys_tried("s")
    server.script = in_order(failing(503, **{"retry-after": "0"}), Reply("ok"))
    assert (keys_tried("s"), len(spare.requests), keys_tried("s")) == ([own], 1, [own])


@pytest.mark.parametrize("status", [429, 402, 503])
def test_fallback_tries_the_other_target_and_moves_no_pin(serve, anthropic, status):
    anthropic.script = in_order(failing(status), Reply("ok"))
    daemon = serve(STAGE + "fallback = true")
    assert daemon.post(turn(), session="s").route == (OPUS, "fallback")
    assert daemon.post(turn("Read"), session="s").route == (SONNET, "fall_open")


def test_without_fallback_or_an_outage_the_failure_is_relayed(serve, anthropic):
    anthropic.script = in_order(failing(429), failing(400), failing(429), failing(400))
    daemon = serve(STAGE)
    assert daemon.post(turn()).status == 429
    daemon.reload(STAGE + "fallback = true")
    assert (daemon.post(turn()).status, len(anthropic.requests)) == (400, 2)
    both_failed = daemon.post(turn())
    assert (both_failed.status, both_failed.route[0], len(anthropic.requests)) == (429, SONNET, 4)
