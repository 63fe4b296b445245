"""Spending caps: what they stop, and that nothing gets around them."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import trio

from shunt.config import paths
from tests.http.virtual import now, replying, silent, virtual_daemon
from tests.support.cli import shunt
from tests.support.judges import CAPABILITY, chance
from tests.support.ledger import record, row
from tests.support.turns import HAIKU, OPUS, PRICED, SONNET, STAGE, turn
from tests.support.upstream import Handler, Reply, Usage, in_order

# On Opus as PRICED has it, such a turn costs $0.50.
DEAR = turn(model=OPUS, max_tokens=10_000)
WRITES_IT_ALL = Reply("a", usage=Usage(0, 10_000, 0, 0))
OK = replying(Reply("ok"))


def capped(action, usd=0.001):
    return f'[budget]\ndaily_usd = {usd}\naction = "{action}"\n'


def test_a_cap_refuses_and_outlives_a_restart(serve):
    daemon = serve(capped("refuse") + STAGE + PRICED)
    assert daemon.post(turn()).status == 200
    daemon.stop()
    refused = serve().post(turn())
    assert (refused.status, refused.headers["x-should-retry"]) == (429, "false")
    assert "budget.daily_usd" in refused.error


def test_a_cap_downgrades_and_asks_no_judge(judged, judge):
    daemon = judged(capped("downgrade") + CAPABILITY, chance(0))
    assert [daemon.post(turn()).route for _ in range(2)] == [
        (OPUS, "llm-classifier"),
        (SONNET, "budget"),
    ]
    assert len(judge.requests) == 1


def test_a_cap_warns_once(serve):
    daemon = serve(capped("warn") + STAGE + PRICED)
    assert [daemon.post(turn()).route[1] for _ in range(3)] == ["no_signal"] * 3
    assert daemon.log.count("spending cap") == 1
    assert "spending cap" in shunt("status").out


def test_a_clients_cap_binds_that_client_alone(serve, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:a,ci:c")
    own = capped("refuse").replace("budget", "budget.clients.ci")
    daemon = serve("[server.auth]\n" + own + STAGE + PRICED)
    statuses = [daemon.post(turn(), headers={"x-shunt-token": token}).status for token in "cca"]
    assert statuses == [200, 429, 200]


@pytest.fixture
def gate(anthropic):
    """Keeps every turn under way until it is set."""
    opened = threading.Event()
    anthropic.script = lambda request: opened.wait(30) and WRITES_IT_ALL
    yield opened
    opened.set()


async def test_a_hundred_turns_at_once_stay_within_a_cap(autojump_clock):
    slowly = replying(WRITES_IT_ALL, after=60)
    async with virtual_daemon(capped("refuse", 1) + PRICED, anthropic=[slowly]) as daemon:
        answers = await daemon.post_at_once([DEAR] * 100)
        assert [(time, each.status) for time, each in answers] == [(5, 429)] * 98 + [(60, 200)] * 2
        assert {each.headers["retry-after"] for _, each in answers[:98]} == {"5"}
        assert "$1.00 reserved by turns under way" in answers[0][1].error
        assert sum(row.cost_usd for row in daemon.rows) == pytest.approx(1)
        assert ((await daemon.post(DEAR)).headers["x-should-retry"], now()) == ("false", 60)


async def test_a_turn_waits_for_the_room_that_a_cancelled_one_leaves(autojump_clock):
    async with virtual_daemon(capped("refuse", 0.4) + PRICED, anthropic=[silent, OK]) as daemon:
        leaving, waiting = await daemon.open(DEAR), await daemon.open(DEAR)
        await trio.sleep(4.9)
        leaving.close()
        assert (await waiting.response()).status == 200
        assert [call.began for call in daemon.calls["anthropic"]] == [0, 4.9]


@pytest.mark.parametrize(
    ("task", "downgraded"), [("word" * 50_000, 4), ("Hi", 0)], ids=["long", "short"]
)
def test_the_prompts_under_way_count_towards_a_downgrade(serve, anthropic, gate, task, downgraded):
    daemon = serve(capped("downgrade", 1) + STAGE + PRICED)
    troubled = turn("Read!", "Read!", task=task, max_tokens=128_000)
    with ThreadPoolExecutor(6) as pool:
        turns = [pool.submit(daemon.post, troubled) for _ in range(6)]
        assert anthropic.wait_until(lambda: len(anthropic.requests) == 6)
        gate.set()
    assert [each.result().route[0] for each in turns].count(SONNET) == downgraded
    assert ("reserved by turns under way" in daemon.log) == bool(downgraded)


async def test_a_reservation_covers_a_dense_prompt_that_is_cached_for_an_hour(autojump_clock):
    # 50,000 tokens at $20.
    body = turn(model=OPUS, task="abc" * 50_000, max_tokens=10)
    async with virtual_daemon(capped("refuse", 1) + PRICED, anthropic=[silent, OK]) as daemon:
        await daemon.open(body)
        assert ((await daemon.post(body)).status, len(daemon.calls["anthropic"])) == (429, 1)


def test_one_clients_dear_turn_does_not_set_anothers_reservation(serve, anthropic, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:a,ci:c")
    anthropic.script = in_order(WRITES_IT_ALL, Handler.hang, Reply("ok"))
    own = capped("refuse", 0.4).replace("budget", "budget.clients.ci")
    daemon = serve("[server.auth]\n" + own + PRICED)
    daemon.post(DEAR, headers={"x-shunt-token": "a"})
    small = turn(model=OPUS, max_tokens=100), "/v1/messages", {"x-shunt-token": "c"}
    with closing(daemon.open(*small)):
        assert anthropic.wait_until(lambda: len(anthropic.requests) == 2)
        assert daemon.post(*small).status == 200


async def test_a_clients_reservations_bind_that_client_alone(autojump_clock, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:a,ci:c")
    own = capped("refuse", 0.4).replace("budget", "budget.clients.ci")
    async with virtual_daemon("[server.auth]\n" + own + PRICED, anthropic=[silent, OK]) as daemon:
        await daemon.open(DEAR, headers={"x-shunt-token": "c"})
        answers = [await daemon.post(DEAR, headers={"x-shunt-token": token}) for token in "ca"]
        assert [each.status for each in answers] == [429, 200]


def test_a_downgrade_cap_wins_over_the_callers_header_but_not_the_owners_force(serve):
    daemon = serve(capped("downgrade") + STAGE + PRICED)

    def forcing(model):
        return daemon.post(turn(), headers={"x-shunt-force-model": model}).route

    assert forcing(OPUS) == (OPUS, "forced")
    assert forcing(OPUS) == forcing("opus") == forcing("claude-unpriced-1") == (SONNET, "budget")
    assert forcing(HAIKU) == (HAIKU, "forced")
    assert forcing("sonnet") == (SONNET, "forced")
    assert shunt("force", OPUS).code == 0
    assert daemon.post(turn()).route == (OPUS, "forced")


def test_caps_take_in_a_ledger_that_was_locked_at_the_start(serve, anthropic):
    anthropic.script = in_order(Reply("a", usage=Usage(0, 2000, 0, 0)))
    record(row(cost_usd=0.6))
    with closing(sqlite3.connect(paths.ledger_file())) as other:
        other.execute("PRAGMA locking_mode = EXCLUSIVE")
        other.execute("BEGIN EXCLUSIVE")
        daemon = serve(capped("refuse", 1) + PRICED)
        assert "until the ledger can be read" in " ".join(shunt("status").out.split())
        assert daemon.post(DEAR).status == 200
    daemon.rows(2)
    assert shunt("status", "--json").json["budget_warning"] is None
    # The turn that was served meanwhile counts once.
    daemon.reload(capped("refuse", 0.5) + PRICED)
    assert "$0.70 spent today" in daemon.post(DEAR).error


def test_a_damaged_ledger_counts_as_empty(serve):
    paths.ledger_file().write_text("not a database" * 100)
    daemon = serve(capped("refuse") + STAGE + PRICED)
    assert [daemon.post(turn()).status for _ in range(2)] == [200, 429]
    assert "set aside" in shunt("status", "--json").json["ledger_error"]
