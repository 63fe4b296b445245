"""What turns leave in the ledger, and what they cost."""

import time
from contextlib import closing

import pytest

from tests.support.cli import shunt
from tests.support.judges import ADVISOR, CAPABILITY, chance
from tests.support.turns import OPUS, PRICED, SONNET, STAGE, entry, keyed, turn
from tests.support.upstream import Handler, Raw, Reply, Usage, cut_after, in_order


def tokens(row):
    return Usage(
        *(row[f"{kind}_tokens"] for kind in ("input", "output", "cache_read", "cache_write_5m"))
    )


def test_counts_that_are_written_as_floats_count(serve, anthropic, ask):
    anthropic.script = in_order(Reply("a", usage=Usage(12.0, 7.0, 100.0, 0.0)))
    daemon = serve(STAGE)
    ask(daemon)
    assert tokens(daemon.rows(1)[0]) == Usage(12, 7, 100, 0)


def test_a_flip_that_rewrites_the_cache_shows_as_a_loss(serve, anthropic, ask):
    anthropic.script = in_order(
        Reply("a", usage=Usage(0, 1000, 0, 100_000)), Reply("b", usage=Usage(0, 1000, 0, 102_000))
    )
    daemon = serve(STAGE + PRICED)
    ask(daemon)
    ask(daemon, "Read!", "Read!")
    first, flip = daemon.rows(2)
    # Sonnet writes 100k at $5 and says 1k at $20; Opus would have paid $12.50 and $50.
    assert (first["cost_usd"], first["baseline_usd"]) == pytest.approx((0.52, 1.30))
    # Opus writes all 102k anew. Had it served from the start, it would read 100k at $1.
    assert (flip["cost_usd"], flip["baseline_usd"]) == pytest.approx((1.325, 0.175))
    assert (flip["flip"], flip["tier"], flip["source"]) == (1, "capable", "override")
    assert shunt("stats", "--json").json["saved_usd"] == pytest.approx(-0.37)
    assert shunt("status", "--json").json["sessions"][0]["saved_usd"] == pytest.approx(-0.37)
    assert "Two calls in a row failed" in shunt("why").out


def test_judges_and_dropped_turns_are_billed_and_save_nothing(judged, anthropic, ask):
    used = [Usage(1, 2, 3, 4), Usage(5, 6, 0, 0), Usage(7, 8, 9, 10)]
    anthropic.script = in_order(Reply("Draft", usage=used[0]), Reply("Better", usage=used[2]))
    daemon = judged(ADVISOR, Reply("REDO Again.", usage=used[1]))
    ask(daemon)
    rows = daemon.rows(3)
    assert [row["span_type"] for row in rows] == ["router.discarded", "router.judge", "turn"]
    assert [tokens(row) for row in rows] == used
    assert [row["baseline_usd"] for row in rows] == [0, 0, rows[2]["cost_usd"]]


def test_a_released_turn_is_billed_once(judged, ask):
    daemon = judged(ADVISOR, Reply("APPROVE"))
    ask(daemon)
    daemon.stop()
    assert [(row["span_type"], tokens(row)) for row in daemon.rows(2)] == [
        ("router.judge", Usage()),
        ("turn", Usage()),
    ]


def test_each_upstream_call_is_a_row_and_an_unknown_price_is_no_zero(serve, upstreams):
    down, up = upstreams(in_order(Raw(503))), upstreams()
    daemon = serve(keyed("a", down) + keyed("b", up) + entry("m", a="home-made", b="home-made"))
    daemon.post(turn(model="m"))
    daemon.post(turn(model="m"), "/v1/messages/count_tokens")
    daemon.stop()
    rows = [(row["upstream"], row["status"], row["cost_usd"]) for row in daemon.rows(2)]
    assert rows == [("a", 503, 0), ("b", 200, None)]


def test_the_ledger_can_be_off(serve, home):
    daemon = serve("[ledger]\nenabled = false\n" + STAGE)
    assert daemon.post(turn()).status == 200
    daemon.stop()
    assert not (home / "ledger.db").exists()


def test_status_has_each_upstreams_quota(serve, anthropic):
    left = {"anthropic-ratelimit-tokens-remaining": "5"}
    anthropic.script = in_order(Reply("ok", headers=left))
    serve().post(turn())
    assert shunt("status", "--json").json["quota"]["anthropic"]["headers"] == left


def test_a_shorter_prompt_on_another_model_breaks_no_baseline_cache(serve, anthropic, ask):
    anthropic.script = in_order(
        Reply("a", usage=Usage(0, 0, 0, 100_000)), Reply("b", usage=Usage(0, 100, 0, 95_000))
    )
    daemon = serve(STAGE + PRICED)
    ask(daemon, headers={"x-shunt-force-model": OPUS})
    assert ask(daemon, "Edit").route[0] == SONNET
    # Sonnet writes 95k at $5. Opus would have read them at $1.
    switch = daemon.rows(2)[1]
    assert (switch["cost_usd"], switch["baseline_usd"]) == pytest.approx((0.477, 0.100))
    assert "Lost" in shunt("stats").out


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (turn("Edit", "Edit", "Edit"), {"x-claude-code-context-compacted": "reactive"}),
        (turn("Edit", "Edit", "Edit", task="A summary of the work so far"), {}),
        (turn("Edit"), {}),
    ],
    ids=["compacted", "replaced", "rewound"],
)
def test_a_changed_history_breaks_the_baselines_cache_too(serve, anthropic, body, headers):
    anthropic.script = in_order(
        Reply("a", usage=Usage(0, 0, 0, 100_000)), Reply("b", usage=Usage(0, 0, 0, 95_000))
    )
    daemon = serve(STAGE + PRICED)
    daemon.post(turn("Edit", "Edit"), headers={"x-shunt-force-model": OPUS}, session="s")
    daemon.post(body, headers=headers | {"x-shunt-force-model": SONNET}, session="s")
    assert daemon.rows(2)[1]["baseline_usd"] == pytest.approx(0.095 * 12.5)


def test_a_cheap_turn_that_breaks_saves_nothing(serve, anthropic):
    anthropic.script = in_order(cut_after(4))
    daemon = serve(STAGE + PRICED)
    daemon.post(turn(stream=True))
    [row] = daemon.rows(1)
    assert (row["cost_usd"] > 0, row["baseline_usd"]) == (True, 0)


@pytest.mark.parametrize(("model", "warm"), [("gpt-5.6-sol", True), ("gpt-5.4", False)])
def test_the_baselines_cache_lasts_as_long_as_its_vendor_keeps_it(
    serve, upstreams, monkeypatch, model, warm
):
    server = upstreams(in_order(Reply("a", usage=Usage(100_000, 0, 0, 0))))
    price = "price = { input = 10, output = 0, cache_read = 1 }\n"
    tiers = entry(OPUS, openai=model) + price + entry(SONNET, openai="gpt-5.4-mini")
    daemon = serve(STAGE + keyed("openai", server, "responses") + tiers)
    daemon.post(turn(), headers={"x-shunt-force-model": OPUS}, session="s")
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + 600)
    daemon.post(turn("Edit"), session="s")
    assert daemon.rows(2)[1]["baseline_usd"] == pytest.approx(0.1 if warm else 1)


def test_one_unpriced_call_hides_no_known_sum(serve, anthropic, ask):
    anthropic.strict = False
    anthropic.script = in_order(Reply("a", usage=Usage(100_000, 0, 0, 0)))
    daemon = serve(STAGE + PRICED)
    ask(daemon)
    ask(daemon, headers={"x-shunt-force-model": "home-made"})
    daemon.rows(2)
    assert "Spent $0.40+?" in " ".join(shunt("stats").out.split())
    assert "spent $0.40+?, est. saved $0.60 + 1 unpriced" in " ".join(shunt("top").out.split())
    assert shunt("statusline").out.endswith("saved $0.60 + 1 unpriced\n")
    figures = shunt("stats", "--json").json
    assert (figures["cost_usd"], figures["priced_saved_usd"]) == (None, pytest.approx(0.6))


def test_a_switch_that_is_cancelled_before_any_answer_is_a_loss(serve, anthropic):
    anthropic.script = in_order(Reply("a", usage=Usage(0, 0, 0, 10_000)), Handler.hang)
    daemon = serve(STAGE + PRICED)
    task = "word" * 10_000
    daemon.post(turn(task=task), headers={"x-shunt-force-model": OPUS}, session="s")
    with closing(daemon.open(turn("Edit", task=task), session="s")):
        assert anthropic.wait_until(lambda: len(anthropic.requests) == 2)
    row = daemon.rows(2)[1]
    assert (row["cost_usd"], row["baseline_usd"]) == pytest.approx((0.04, 0.01), abs=0.001)


def test_a_judges_row_is_written_while_its_turn_is_still_under_way(judged, anthropic):
    anthropic.script = in_order(Handler.hang)
    daemon = judged(CAPABILITY, chance(0))
    with closing(daemon.open(turn(), session="s")):
        assert [row["span_type"] for row in daemon.rows(1)] == ["router.judge"]
    assert [row["span_type"] for row in daemon.rows(2)] == ["router.judge", "turn"]
