"""Per million tokens, Opus 5.5 is $0.20 read, $5 written and $20 out. Sonnet 5.5 is half that."""

import json

import pytest

from tests.replay.logs import ClaudeLog, CodexLog, jsonl, replayed
from tests.routing.driver import EFFICIENT, TROUBLE
from tests.support.cli import shunt


def costs(log):
    summary = replayed("-", stdin=jsonl(log.lines))["summary"]
    return {"routed": summary["cost_usd"], **summary["baselines"]}


def three_turns(calls):
    """Prompts of 200,000, 300,000 and 400,000 tokens, and 1,000 out each time."""
    first, second = calls.split()
    log = ClaudeLog().user().calls(first, written=200_000, output=1000)
    log.calls(second, read=200_000, written=100_000, output=1000)
    return log.reply(read=300_000, written=100_000, output=1000)


def test_routine_work_costs_half():
    # On Opus: 1.02, then 0.04 + 0.52, then 0.06 + 0.52.
    expected = {"routed": 1.08, "recorded": 2.16, "capable_only": 2.16, "efficient_only": 1.08}
    assert costs(three_turns("Edit Edit")) == pytest.approx(expected | {"opusplan": 1.08})


def test_a_small_saving_has_the_digits_of_the_costs_beside_it():
    log = ClaudeLog().user().reply(written=6200, output=0)
    shown = shunt("replay", "-", stdin=jsonl(log.lines)).out
    assert "Capable only    $0.0310  routing saves an estimated $0.0155 (50%)" in shown
    assert "Efficient only  $0.0155  the same as routed" in shown


@pytest.mark.parametrize(("model", "cost"), [("opus-4-1", "$7.50"), ("haiku-4-5", "$0.50")])
def test_routing_is_not_compared_with_the_recorded_cost(model, cost):
    log = ClaudeLog(model=f"claude-{model}").user()
    log.reply(written=200_000, output=0).user().reply(written=200_000, output=0)
    assert f"\nAs recorded     {cost}\n" in shunt("replay", "-", stdin=jsonl(log.lines)).out


def test_a_sessions_row_has_the_efficient_tier_beside_its_estimated_saving(tmp_path):
    three_turns(TROUBLE).save(tmp_path / "a.jsonl")
    above, headings, row = shunt("replay", tmp_path).out.split("\n\n")[1].splitlines()
    assert above.split() == ["capable", "efficient", "est."]
    assert headings.split()[4:] == ["routed", "only", "only", "saved"]
    assert row.split()[4:] == ["$2.81", "$2.16", "$1.08", "-30%", "a.jsonl"]
    assert len(row) <= 80


def test_tune_has_the_efficient_tier_beside_its_estimated_savings():
    out = shunt("tune", "-", stdin=jsonl(three_turns(TROUBLE).lines)).out
    assert "Capable only costs $2.16, and efficient only $1.08: an estimated 50% saved." in out
    above, headings = out.split("\n\n")[1].splitlines()[:2]
    assert above.split() == ["est.", "est."]
    assert headings[: len(above)].split()[-2:] == ["cost", "saved"]


def test_a_late_flip_loses_money():
    log = three_turns(TROUBLE)
    # 0.51 and 0.28 on Sonnet, and then Opus writes all 400,000 tokens: 2.02.
    assert costs(log)["routed"] == pytest.approx(2.81)
    shown = shunt("replay", "-", stdin=jsonl(log.lines)).out
    assert "routing costs an estimated $0.65 more (30%)" in shown


def test_a_return_pays_only_for_the_turns_since(configure):
    configure({"deescalate": "cache_aware", "min_dwell_turns": 1, "recent_turn_window": 1})
    log = ClaudeLog().user().calls("Agent!", written=100_000, output=1000)
    log.calls("Edit", written=110_000, output=1000).reply(written=120_000, output=1000)
    # Sonnet 0.26, Opus 0.57, and Sonnet again with its 100,000 tokens still cached: 0.07.
    assert costs(log)["routed"] == pytest.approx(0.90)


@pytest.mark.parametrize(("for_an_hour", "expected"), [(0, 0.5 + 0.5), (100_000, 0.8 + 0.02)])
def test_a_pause_outlasts_five_minutes_but_not_an_hour(for_an_hour, expected):
    written = {"ephemeral_1h_input_tokens": for_an_hour}
    usage = {"cache_creation_input_tokens": 100_000, "cache_creation": written}
    log = ClaudeLog().user().reply(usage=usage)
    log.seconds += 600
    assert costs(log.user().reply(usage=usage))["capable_only"] == pytest.approx(expected)


def test_a_session_that_ran_through_shunt_has_no_recorded_cost():
    log = ClaudeLog(model="auto").user().reply()
    assert costs(log)["recorded"] is None
    printed = " ".join(shunt("replay", "-", stdin=jsonl(log.lines)).out.split())
    assert "logs only its router (auto)" in printed
    assert "No price is known" not in printed


def test_an_unknown_price_is_not_zero(configure):
    configure({"efficient_target": "mystery"})
    log = three_turns("Edit Edit")
    assert (costs(log)["routed"], costs(log)["capable_only"]) == (None, pytest.approx(2.16))
    assert "No price is known for mystery" in shunt("replay", "-", stdin=jsonl(log.lines)).out


def test_a_transcript_without_usage_is_estimated_from_its_size():
    messages = [{"role": "user", "content": "x" * 400_000}]
    summary = replayed("-", stdin=json.dumps(messages))["summary"]
    assert (summary["estimated"], summary["baselines"]["recorded"]) == (True, None)
    assert summary["cost_usd"] == pytest.approx(0.25, abs=0.001)


def test_a_prompt_over_the_window_is_billed_where_it_fits(configure):
    configure({"efficient_target": "claude-haiku-4-5"})
    summary = replayed("-", stdin=jsonl(three_turns("Edit Edit").lines))["summary"]
    assert summary["by_source"] == {"fit": 2, "no_signal": 1}


def test_a_shorter_prompt_on_another_model_breaks_no_cache():
    log = ClaudeLog().user().calls("Edit", written=100_000, output=0)
    log.reply(written=95_000, output=0, model=EFFICIENT)
    assert costs(log)["capable_only"] == pytest.approx(0.5 + 0.019)


def test_a_shorter_prompt_on_the_same_model_keeps_what_the_log_shows():
    log = ClaudeLog().user().calls("Edit", written=100_000, output=0)
    log.reply(read=60_000, written=20_000, output=0)
    assert costs(log)["capable_only"] == costs(log)["recorded"] == pytest.approx(0.5 + 0.112)


ADVICE = {"type": "advisor_message", "model": "claude-opus-4-8", "output_tokens": 40_000}


@pytest.mark.parametrize(
    ("charges", "on_opus", "on_sonnet"),
    [
        # Sonnet has no fast mode.
        ({"speed": "fast"}, 4, 1),
        ({"inference_geo": "us"}, 2.2, 1.1),
        ({"server_tool_use": {"web_search_requests": 30}}, 2.3, 1.3),
        ({"iterations": [ADVICE]}, 3, 2),
        ({"iterations": [{"type": "compaction", "output_tokens": 50_000}]}, 3, 1.5),
    ],
)
def test_every_charge_in_a_log_counts(charges, on_opus, on_sonnet):
    usage = {"input_tokens": 250_000, "output_tokens": 50_000}
    found = costs(ClaudeLog().user().reply(usage=usage | charges))
    assert (found["recorded"], found["capable_only"]) == pytest.approx((on_opus, on_opus))
    assert (found["routed"], found["efficient_only"]) == pytest.approx((on_sonnet, on_sonnet))


@pytest.mark.parametrize(
    ("model", "minutes", "warm"),
    [("gpt-5.6-sol", 10, True), ("gpt-5.6-sol", 31, False), ("gpt-5.4", 10, False)],
)
def test_openais_cache_has_its_own_lifetime(configure, model, minutes, warm):
    configure({"capable_target": model})

    def with_a_pause(seconds):
        log = ClaudeLog().user().reply(written=100_000, output=0)
        log.seconds += seconds
        return costs(log.user().reply(written=100_000, output=0))["capable_only"]

    assert (with_a_pause(60 * minutes) == with_a_pause(1)) == warm


def test_a_codex_logs_service_tier_and_searches_count():
    log = CodexLog().say("user").say("assistant").count(100_000, output=10_000)
    log.add(
        "event_msg", type="thread_settings_applied", thread_settings={"service_tier": "priority"}
    )
    log.say("user")
    # Only the first is billed.
    for action, status in [
        ("search", "completed"),
        ("open_page", "completed"),
        ("search", "failed"),
    ]:
        log.add("response_item", type="web_search_call", action={"type": action}, status=status)
    log.say("assistant")
    # GPT-5.5 is $5 and $30, and two and a half times that on this tier.
    assert costs(log.count(100_000, output=10_000))["recorded"] == pytest.approx(0.8 + 2 + 0.01)
