"""The prefill router, with a scripted encoder."""

import pytest

from tests.support.cli import shunt
from tests.support.encoder import PREFILL, count_words, embeddings, with_encoder, write_checkpoint
from tests.support.turns import HAIKU, OPUS, turn
from tests.support.upstream import Handler, Raw, in_order

EASY, HARD = "Rename the flag", "Design a queue"


@pytest.fixture
def encoder(upstreams):
    return upstreams(count_words)


@pytest.fixture
def start(serve, encoder, home):
    write_checkpoint(home)

    def with_keys(keys="", kind="chat", **options):
        return serve(with_encoder(PREFILL + keys, encoder, kind), **options)

    return with_keys


def routes(daemon, *steps, task=EASY):
    """Those of a session's first turn, and of the turn after each step."""
    turns = (turn(*steps[:count], task=task) for count in range(len(steps) + 1))
    return [daemon.post(each, session="s").route for each in turns]


def test_each_prompt_is_scored_and_tool_turns_stay(start, encoder):
    assert routes(daemon := start(), "Read", HARD, "Edit") == [
        (HAIKU, "prefill"),
        (HAIKU, "prefill_retained"),
        (OPUS, "prefill"),
        (OPUS, "prefill_retained"),
    ]
    assert [request.json["input"] for request in encoder.requests] == [[EASY], [HARD]]
    assert "claude-opus-5-6 0.90, claude-haiku-5-5 0.00" in daemon.rows(6)[4]["reason"]


@pytest.mark.parametrize(
    ("keys", "second", "calls"),
    [
        ('classify_trigger = "new_session"\n', (HAIKU, "prefill_retained"), 1),
        ("switch_margin = 0.95\n", (HAIKU, "prefill_retained"), 2),
        ("cost_weight = 1.5\n", (HAIKU, "prefill"), 2),
    ],
)
def test_the_shared_keys(start, encoder, keys, second, calls):
    assert routes(start(keys), HARD) == [(HAIKU, "prefill"), second]
    assert len(encoder.requests) == calls


def test_a_long_session_does_not_run_out_of_calls(start):
    assert set(routes(start(), *[EASY] * 10)) == {(HAIKU, "prefill")}


@pytest.mark.parametrize("kind", ["anthropic", "responses", "chat"])
def test_the_encoder_gets_its_own_key_and_nothing_of_the_callers(start, encoder, kind):
    own = dict.fromkeys(("authorization", "cookie", "anthropic-beta"), "callers")
    start(kind=kind).post(turn(task=f"{EASY}\r\n"), headers=own, session="callers")
    (seen,) = encoder.requests
    assert (seen.path, seen.credential) == ("/v1/embeddings", "key-of-bench")
    assert seen.json == {"model": "tiny", "input": [EASY]}
    assert "callers" not in str(seen.headers)


def test_only_the_ends_of_a_long_prompt_are_sent(start, encoder):
    assert routes(start(), task="Look \ud83d " + "x" * 100_000 + HARD) == [(OPUS, "prefill")]
    (text,) = encoder.requests[0].json["input"]
    assert (text[:6], len(text)) == ("Look \ufffd", 1500)


@pytest.mark.parametrize(("fields", "tokens"), [({}, 500), ({"usage": None}, None)])
def test_the_call_has_a_ledger_row(start, encoder, fields, tokens):
    encoder.script = in_order(embeddings([0, 1], **fields))
    routes(daemon := start())
    call, served = daemon.rows(2)
    assert (call["span_type"], call["target"], call["outcome"]) == ("router.judge", "encoder", "ok")
    assert bool(call["estimated"]) == (tokens is None)
    assert call["input_tokens"] == (tokens or pytest.approx(10, abs=9))
    assert call["cost_usd"] == pytest.approx(call["input_tokens"] * 2e-6)
    assert (served["span_type"], served["source"]) == ("turn", "prefill")


@pytest.mark.parametrize(
    ("answer", "outcome", "words"),
    [
        (Handler.hang, "timeout", "did not answer in time"),
        (Raw(501), "upstream_error", "upstream failed: it answered 501"),
        (Raw(200, "data: {}\n\n", {"content-type": "text/event-stream"}), "upstream_error", "fail"),
        (embeddings([0.123456789] * 100_000), "too_large", "too large"),
        (Raw(200, "<html>"), "unparseable", "no valid vector"),
        (Raw(200, {"error": {"message": "no"}}), "unparseable", "no valid vector"),
        (embeddings(), "unparseable", "no valid vector"),
        (embeddings([0, 0]), "unparseable", "no valid vector"),
        (embeddings([None, 1]), "unparseable", "no valid vector"),
        (embeddings([[0, 1], [0, 1]]), "unparseable", "no valid vector"),
        (Raw(200, '{"data": [{"embedding": [1e999, 1]}]}'), "unparseable", "no valid vector"),
        (embeddings([0, 1, 0]), "unparseable", "size 3, and the checkpoint was trained on size 2"),
    ],
)
def test_the_last_target_serves_when_the_encoder_fails(start, encoder, answer, outcome, words):
    encoder.script = in_order(answer)
    daemon = start("judge_timeout_ms = 150\n" if outcome == "timeout" else "")
    assert routes(daemon) == [(OPUS, "prefill_fail_open")]
    assert daemon.metric("shunt_router_judge_calls_total", outcome=outcome) == 1
    call, served = daemon.rows(2)
    assert (call["span_type"], served["status"]) == ("router.judge", 200)
    assert words in served["reason"]


def test_a_failure_lasts_until_the_next_prompt(start, encoder):
    encoder.script = in_order(Raw(400), embeddings([1, 0]))
    assert routes(start(f'default_target = "{HAIKU}"\n'), "Read", HARD) == [
        (HAIKU, "prefill_fail_open"),
        (HAIKU, "prefill_retained"),
        (OPUS, "prefill"),
    ]


def test_previews_token_counts_and_housekeeping_call_no_encoder(start, encoder, anthropic):
    daemon = start()
    preview = daemon.post(turn(task=EASY), "/v1/route").json
    assert (preview["target"], preview["would_judge"]) == (OPUS, True)
    counted = turn(task=EASY)
    del counted["max_tokens"]
    assert daemon.post(counted, "/v1/messages/count_tokens", session="s").status == 200
    assert daemon.post(turn(max_tokens=1), session="s").route == (HAIKU, "aux_probe")
    assert encoder.requests == []


def test_a_cap_downgrades_to_the_cheapest_target(start, encoder, home):
    write_checkpoint(home, mean_scores=[0.9, 0.8])
    daemon = start('[budget]\ndaily_usd = 0.0001\naction = "downgrade"\n')
    assert routes(daemon, HARD, task=HARD) == [(OPUS, "prefill"), (HAIKU, "budget")]
    assert len(encoder.requests) == 1


def test_without_a_price_the_weakest_target_counts_as_the_cheapest(encoder, home):
    write_checkpoint(home, mean_scores=[0.9, 0.8])
    (home / "config.toml").write_text(with_encoder(PREFILL.replace(OPUS, "mystery"), encoder))
    (router,) = shunt("check", "--json").json["routers"]
    assert router["auxiliary"]["title_gen"] == "mystery"


def test_a_reload_takes_up_a_new_checkpoint(start, encoder, home):
    daemon = start()
    assert routes(daemon) == [(HAIKU, "prefill")]
    heads = [{"weights": [0, 0], "bias": bias, "penalty": 1} for bias in (0, 1)]
    write_checkpoint(home, heads=heads)
    assert daemon.reload(with_encoder(PREFILL, encoder)) is None
    assert daemon.post(turn("Read", task=EASY), session="s").route == (OPUS, "prefill")


def test_replay_uses_captured_vectors_and_otherwise_asks_only_on_request(start, encoder, tmp_path):
    def replayed(*arguments, **options):
        (session,) = shunt("replay", *arguments, "--json", **options).json["sessions"]
        return [(each["target"], each["source"]) for each in session["turns"]]

    daemon = start(capture=tmp_path)
    served = routes(daemon, "Read", HARD)
    daemon.stop()
    assert replayed(tmp_path) == served
    messages = f'[{{"role": "user", "content": "{EASY}"}}]'
    assert replayed("-", stdin=messages) == [(OPUS, "prefill_fail_open")]
    assert len(encoder.requests) == 2
    assert replayed("-", "--live-judges", stdin=messages) == [(HAIKU, "prefill")]
