"""The routers that ask a judge before the turn."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.judges import (
    CAPABILITY,
    COMPOSITE,
    CUSTOM,
    GROUPS,
    JUDGED_STAGE,
    chance,
    with_judge,
)
from tests.support.turns import HAIKU, OPUS, SONNET, STAGE, entry, turn
from tests.support.upstream import Handler, Raw, Reply, in_order

JUDGE_CALLS = "shunt_router_judge_calls_total"


def pick(group, **more):
    return Reply(json.dumps({"pick": {"group": group, **more}}))


def drips(handler):
    handler.start_stream(headers={"content-type": "application/json"})
    handler.drip()


def floods(handler):
    handler.start_stream(headers={"content-type": "application/json"})
    handler.drip(0.001, b" " * 8192)


def test_the_bar_rises_with_the_boundary(judged, ask):
    verdicts = [chance(0.5), chance(0.59, "uncertain"), chance(0.6, "unmatched")]
    daemon = judged(CAPABILITY + "threshold_step = 0.1\n", *verdicts, chance(0.69, "unsupported"))
    routes = [ask(daemon).route for _ in range(4)]
    assert routes == [(target, "llm-classifier") for target in (SONNET, OPUS, SONNET, OPUS)]
    assert daemon.metric(JUDGE_CALLS, algorithm="llm_classifier", outcome="ok") == 4


def test_no_judge_is_asked_for_a_client_that_no_target_can_serve(judged, judge):
    daemon = judged(CAPABILITY, chance(1))
    response = daemon.post({"model": "claude-auto", "input": "Hi"}, "/v1/responses")
    assert (response.status, "another vendor" in response.error, judge.requests) == (400, True, [])


def test_a_fenced_verdict_counts(judged, ask):
    daemon = judged(CAPABILITY, Reply(f"Here:\n```json\n{chance(1).text}\n```"))
    assert ask(daemon).route == (SONNET, "llm-classifier")


@pytest.mark.parametrize(
    ("answer", "outcome", "closes"),
    [
        (Handler.hang, "timeout", True),
        (drips, "timeout", True),
        (floods, "too_large", True),
        (Raw(400), "upstream_error", False),
        (Raw(500), "upstream_error", False),
        (Raw(200, "<html>"), "unparseable", False),
        (Reply("I think it is easy."), "unparseable", False),
        (Reply('{"p_solve": 0.9}'), "unparseable", False),
        (chance(1.5), "unparseable", False),
    ],
)
def test_a_failing_judge_costs_only_time(judged, judge, ask, answer, outcome, closes):
    patience = "judge_timeout_ms = 150\n" if outcome == "timeout" else ""
    daemon = judged(CAPABILITY + patience, answer)
    response = ask(daemon)
    assert (response.text, response.route) == ("ok", (OPUS, "classifier_fail_open"))
    assert daemon.metric(JUDGE_CALLS, outcome=outcome) == 1
    assert judge.wait_until(lambda: judge.open_connections == (not closes))


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("anthropic", "claude-haiku-4-5"),
        ("anthropic", "claude-opus-5-6"),
        ("responses", "gpt-5.5"),
        ("chat", "gpt-5.5"),
    ],
)
def test_a_judge_gets_a_valid_request_with_nothing_of_the_callers(serve, judge, kind, model):
    judge.script = in_order(chance(1))
    body = turn("Read", task="Fix the parser")
    body["messages"][1]["content"].insert(0, {"type": "thinking", "thinking": "private"})
    own = dict.fromkeys(("authorization", "cookie", "anthropic-beta", "x-shunt-a"), "callers")
    response = serve(with_judge(CAPABILITY + "recent_turn_window = 4\n", judge, kind, model)).post(
        body, headers=own, session="callers"
    )
    [seen] = judge.requests
    assert (response.route, judge.refusals) == ((SONNET, "llm-classifier"), [])
    assert seen.credential == "key-of-bench"
    assert "callers" not in str(seen.headers)
    assert (b"Fix the parser" in seen.body, b"private" in seen.body) == (True, False)


def test_only_the_first_of_a_judges_chain_is_called(serve, judge, upstreams):
    judge.script, spare = in_order(Raw(500)), upstreams()
    config = with_judge(CAPABILITY, judge).replace("{ bench", '{ spare = "x", bench')
    daemon = serve(config + f'[[upstreams]]\nname = "spare"\nbase_url = "{spare.url}"')
    assert daemon.post(turn()).route[1] == "classifier_fail_open"
    assert (len(judge.requests), spare.requests) == (1, [])


def test_user_turn_keeps_its_target_for_tool_turns_even_with_no_budget(judged, judge, ask):
    config = CAPABILITY + 'classify_trigger = "user_turn"\nmax_judge_calls = 1\n'
    daemon = judged(config, chance(1))
    assert ask(daemon).route == (SONNET, "llm-classifier")
    assert ask(daemon, "Read").route == (SONNET, "classifier_retained")
    counted = daemon.post(turn(), "/v1/messages/count_tokens", session="s")
    assert counted.headers["x-gateway-upstream-model"] == SONNET
    assert ask(daemon, "Read", "And now?").route == (OPUS, "classifier_fail_open")
    assert (len(judge.requests), daemon.metric(JUDGE_CALLS, outcome="budget_exhausted")) == (1, 1)


def test_a_client_with_no_session_is_known_by_its_first_message(judged, judge, ask):
    config = CAPABILITY + 'classify_trigger = "new_session"\nmessage_hash_fallback = true\n'
    daemon = judged(config, chance(1))
    assert ask(daemon, session=None).route == (SONNET, "llm-classifier")
    assert ask(daemon, "And now?", session=None).route == (SONNET, "classifier_retained")
    assert daemon.post(turn(task="Another")).route[1] == "llm-classifier"


def test_counts_previews_and_housekeeping_reach_no_judge(judged, judge):
    daemon = judged(CAPABILITY, chance(1))
    preview = daemon.post(turn(), "/v1/route").json
    assert (preview["target"], preview["would_judge"]) == (OPUS, True)
    daemon.post(turn(), "/v1/messages/count_tokens")
    daemon.post(turn(max_tokens=1))
    daemon.post(turn(), headers={"x-claude-code-request-class": "auxiliary"})
    [router] = daemon.get("/routes").json["routers"]
    assert (router["judges"], router["default_source"]) == (["judge"], "classifier_default")
    assert not judge.requests


def test_a_refused_request_reaches_no_judge(judged, judge, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:a,ci:c")
    daemon = judged('[server.auth]\nallow = { ci = ["claude-*"] }\n' + CAPABILITY, chance(1))
    statuses = [daemon.post(turn(), headers={"x-shunt-token": t}).status for t in (None, "c")]
    assert (statuses, judge.requests) == ([401, 403], [])
    assert daemon.post(turn(max_tokens=1)).status == 200
    assert daemon.post(turn(), headers={"x-shunt-token": "a"}).route[1] == "llm-classifier"


def test_fifty_turns_at_once_make_exactly_the_allowed_calls(judged, judge, ask):
    def slow(handler):
        handler.pause(0.2)
        handler.send(chance(1))

    daemon = judged(CAPABILITY + "max_judge_calls = 5\n", slow)
    with ThreadPoolExecutor(50) as pool:
        sources = list(pool.map(lambda _: ask(daemon).route[1], range(50)))
    assert (len(judge.requests), sources.count("llm-classifier")) == (5, 5)
    assert sources.count("classifier_fail_open") == 45


def test_a_custom_verdict_must_pass_the_whole_schema(judged, judge, ask):
    daemon = judged(CUSTOM, pick("hard"), pick("hard", why="longer than nine"), pick("judge"))
    assert ask(daemon).route == (OPUS, "llm-classifier")
    assert [ask(daemon).route for _ in range(2)] == [(SONNET, "classifier_fail_open")] * 2
    assert judge.refusals == []
    assert '"enum": ["easy", "hard"]' in judge.requests[0].json["messages"][0]["content"]


@pytest.mark.parametrize(
    ("spare", "route", "calls"),
    [(f'models.spare = ["{HAIKU}"]\n', (OPUS, "llm-classifier"), 1), ("", (OPUS, "fit"), 0)],
)
def test_the_judge_chooses_among_the_targets_that_fit(judged, judge, spare, route, calls):
    config = CUSTOM.replace("any = [", f'any = ["{HAIKU}", ') + spare if spare else CUSTOM
    small = entry(SONNET, anthropic=SONNET) + "limits = { context_window = 20000 }\n"
    response = judged(config + small, pick("hard")).post(turn(task="x" * 200_000))
    assert (response.route, len(judge.requests)) == (route, calls)


def test_the_overlay_judges_each_subagent_once(judged, judge, ask):
    daemon = judged(f"{STAGE}[models.subagents]\n{GROUPS}", pick("hard"), pick("easy"))
    assert ask(daemon).route == (SONNET, "no_signal")
    assert ask(daemon, agent="a").route == (OPUS, "llm-classifier")
    assert ask(daemon, "Go on", agent="a").route == (OPUS, "classifier_retained")
    assert ask(daemon, agent="b").route == (SONNET, "llm-classifier")


def test_the_stage_router_asks_only_about_an_undecided_turn(judged, judge, ask):
    daemon = judged(JUDGED_STAGE, Raw(500), chance(0))
    assert ask(daemon).route == (SONNET, "no_signal")
    assert ask(daemon, "Read").route == (SONNET, "fall_open")
    assert ask(daemon, "Read").route == (OPUS, "llm-classifier")
    assert ask(daemon, "Read").route == (OPUS, "sticky")
    assert len(judge.requests) == 2


def test_composite_takes_the_judges_tier_unless_the_signals_decide(judged, ask):
    daemon = judged(COMPOSITE, chance(1), chance(0), Raw(500))
    stuck = ("Read", "Read", "Read", "Read!")
    assert ask(daemon).route == (SONNET, "llm-classifier")
    assert ask(daemon, "Read").route == (SONNET, "classifier_retained")
    assert ask(daemon, "Read!", "Read!").route == (OPUS, "override")
    assert ask(daemon, "Edit").route == (OPUS, "capable_hold")
    assert ask(daemon, *stuck).route == (OPUS, "dimensions")
    assert ask(daemon, "Edit").route == (SONNET, "classifier_retained")
    assert ask(daemon, "Edit", "Next task").route == (OPUS, "llm-classifier")
    assert ask(daemon, "Edit", "Third task").route == (OPUS, "classifier_fail_open")


def test_a_reload_keeps_a_verdict_while_its_router_is_unchanged(judged, judge, ask):
    config = CAPABILITY + 'classify_trigger = "new_session"\n'
    daemon = judged(config, chance(1))
    ask(daemon)
    daemon.reload(with_judge(config, judge) + entry("other", bench="x"))
    assert ask(daemon).route[1] == "classifier_retained"
    daemon.reload(with_judge(config + "threshold_step = 0.1\n", judge))
    assert ask(daemon).route[1] == "llm-classifier"
