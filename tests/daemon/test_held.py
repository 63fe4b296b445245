"""The routers that hold a turn back while a judge reads it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.judges import ADVISOR, ESCALATION, escalate, with_judge
from tests.support.turns import OPUS, SONNET, entry, keyed, turn
from tests.support.upstream import Handler, Raw, Reply, cut_after, error, in_order

WORKING = Reply("Looking.", [("Read", {})])


def stalls(handler):
    handler.start_stream()
    handler.hang()


def pings(handler):
    handler.start_stream()
    handler.drip(0.01, b'event: ping\ndata: {"type": "ping"}\n\n')


def overflows(handler):
    handler.send(error(handler.received, 400, "prompt is too long: 9 > 8"))


def fails_under_200(handler):
    body = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
    handler.send(Raw(200, body, {"content-type": "application/json"}))


BROKEN = [
    (cut_after(3), ""),
    (fails_under_200, ""),
    (Reply("x" * 5000), "gated_max_bytes = 2000\n"),
    (stalls, "gated_idle_ms = 100\n"),
    (pings, "gated_max_duration_ms = 200\n"),
]


def test_two_calls_in_a_row_escalate_the_session_and_its_subagents(judged, anthropic, judge, ask):
    anthropic.script = lambda request: Reply(f"by {request.model}")
    yes, no = escalate(True), escalate(False)
    daemon = judged(ESCALATION, yes, no, yes, Raw(500), yes)
    responses = [ask(daemon) for _ in range(5)] + [ask(daemon, agent="a")]
    assert [response.route[1] for response in responses] == [
        *["escalation_weak"] * 3,
        "classifier_fail_open",
        *["escalation_latch"] * 2,
    ]
    assert [response.text for response in responses] == [f"by {SONNET}"] * 4 + [f"by {OPUS}"] * 2
    assert (len(judge.requests), f"by {SONNET}".encode() in judge.requests[0].body) == (5, True)
    counted = daemon.post(turn(), "/v1/messages/count_tokens", session="s")
    assert counted.headers["x-gateway-upstream-model"] == OPUS


def test_a_subagent_with_no_id_shares_the_latch_but_not_the_streak(judged, ask):
    daemon = judged(ESCALATION, escalate(True), escalate(False), escalate(True), escalate(False))
    delegated = {"x-claude-code-request-class": "workflow"}
    sources = [ask(daemon, headers=headers).route[1] for headers in ({}, delegated) * 2]
    assert sources == ["escalation_weak"] * 2 + ["escalation_latch"] * 2


@pytest.mark.parametrize(("answer", "bound"), [*BROKEN, (overflows, "")])
def test_a_weak_turn_that_breaks_goes_to_strong_once(judged, anthropic, ask, answer, bound):
    anthropic.script = in_order(answer, Reply("rescued"))
    daemon = judged(ESCALATION + bound, escalate(False))
    response = ask(daemon)
    assert (response.route, response.text) == ((OPUS, "escalation_fallback"), "rescued")
    ask(daemon)
    assert anthropic.requests[2].model == SONNET


@pytest.mark.parametrize("config", [ESCALATION, ADVISOR])
def test_a_held_turns_refusal_is_relayed(judged, anthropic, judge, ask, config):
    anthropic.script = in_order(Raw(429, {"error": {"message": "slow"}}, {"retry-after": "7"}))
    response = ask(judged(config, Reply("APPROVE")))
    assert (response.status, response.error, response.route[1]) == (429, "slow", "gated_error")
    assert (response.headers["retry-after"], judge.requests) == ("7", [])


def test_with_no_budget_left_escalation_streams_live(judged, anthropic, ask):
    anthropic.script = in_order(Reply("held"), cut_after(3))
    daemon = judged(ESCALATION + "max_judge_calls = 1\n", escalate(False))
    ask(daemon)
    response = daemon.post(turn(stream=True), session="s")
    assert (response.route[0], response.events[-1]["type"]) == (SONNET, "error")


@pytest.mark.parametrize("verdict", ["APPROVE", "**Verdict:** approve. Well done."])
def test_the_advisor_reviews_the_closing_turn_once(judged, anthropic, judge, ask, verdict):
    anthropic.script = in_order(WORKING, Reply("Finished."))
    daemon = judged(ADVISOR, Reply(verdict))
    responses = [ask(daemon) for _ in range(3)]
    assert [(response.route[1], response.text) for response in responses] == [
        ("advisor_pass", "Looking."),
        ("advisor_approve", "Finished."),
        ("advisor_exhausted", "Finished."),
    ]
    assert (len(judge.requests), b"Finished." in judge.requests[0].body) == (1, True)


@pytest.mark.parametrize(
    ("dropped", "trigger"),
    [
        (Reply("Draft", thinking="first"), ""),
        (Reply("", thinking="only"), ""),
        (
            Reply("Draft", [("Bash", {})]),
            'gate_trigger = "pattern"\ngate_trigger_pattern = "^Dr"\n',
        ),
        (Reply("Draft", [("Bash", {})]), "gate_stall_turns = 1\n"),
    ],
)
def test_a_redo_reruns_a_valid_request_and_hides_the_dropped_turn(
    judged, anthropic, ask, dropped, trigger
):
    anthropic.script = in_order(dropped, Reply("Better", thinking="bound to the redo"))
    response = ask(judged(ADVISOR + trigger, Reply("REDO: run the tests")), "Read")
    assert (response.route, response.text) == ((SONNET, "advisor_redo"), "Better")
    assert not any(word in response.body for word in (b"Draft", b"thinking"))
    assert anthropic.refusals == []
    assert (
        anthropic.requests[1].json["messages"][-1]["content"][-1]["text"].endswith("run the tests")
    )


def test_a_redo_after_a_prefill_leaves_out_the_thinking_that_was_bound_to_it(
    judged, anthropic, stream
):
    anthropic.script = in_order(Reply("Draft", thinking="bound"), Reply("Better"))
    body = turn(stream=stream)
    body["messages"].append({"role": "assistant", "content": "I will"})
    response = judged(ADVISOR, Reply("REDO Again.")).post(body)
    assert (anthropic.refusals, response.text) == ([], "Better")


def test_a_redo_gives_another_vendor_its_own_reasoning_back(serve, judge, upstreams, ask):
    judge.script = in_order(Reply("REDO Again."))
    work = upstreams(in_order(Reply("Draft", thinking="my reasoning"), Reply("Better")))
    ask(serve(with_judge(ADVISOR, judge) + keyed("work", work) + entry(SONNET, work="glm-5")))
    dropped = work.requests[1].json["messages"][1]["content"]
    assert (work.refusals, dropped[0].get("thinking")) == ([], "my reasoning")


def test_a_paused_turn_is_not_reviewed(judged, anthropic, judge, ask):
    anthropic.script = in_order(Reply("Searching.", stop="pause_turn"))
    assert ask(judged(ADVISOR, Reply("REDO Finish."))).route[1] == "advisor_pass"
    assert not judge.requests


def test_a_review_that_max_judge_calls_refuses_fails_open(judged, judge, ask):
    daemon = judged(ADVISOR + "max_reviews = 2\nmax_judge_calls = 1\n", Reply("APPROVE"))
    assert [ask(daemon).route[1] for _ in range(2)] == ["advisor_approve", "advisor_fail_open"]
    refused = daemon.metric("shunt_router_judge_calls_total", outcome="budget_exhausted")
    assert (len(judge.requests), refused) == (1, 1)


def test_failed_reviews_are_refunded_three_times(judged, judge, ask):
    daemon = judged(ADVISOR, Raw(500), Reply("I cannot approve this"))
    sources = [ask(daemon).route[1] for _ in range(4)]
    assert (sources, len(judge.requests)) == (["advisor_fail_open"] * 3 + ["advisor_exhausted"], 3)


def test_without_fail_open_a_failed_review_is_a_502(judged, ask):
    response = ask(judged(ADVISOR + "fail_open = false\n", Raw(500)))
    assert (response.status, '"judge"' in response.error) == (502, True)


@pytest.mark.parametrize(("answer", "bound"), BROKEN)
def test_a_held_turn_that_breaks_is_a_502(judged, anthropic, judge, ask, answer, bound):
    anthropic.script = in_order(answer)
    response = ask(judged(ADVISOR + bound, Reply("APPROVE")))
    assert (response.status, len(anthropic.requests), judge.requests) == (502, 1, [])


def test_fifty_turns_at_once_get_no_more_than_max_reviews(judged, judge, ask):
    def slow(handler):
        handler.pause(0.2)
        handler.send(Reply("APPROVE"))

    daemon = judged(ADVISOR + "max_reviews = 2\n", slow)
    with ThreadPoolExecutor(50) as pool:
        texts = set(pool.map(lambda _: ask(daemon).text, range(50)))
    assert (texts, len(judge.requests)) == ({"ok"}, 2)


def test_a_client_that_leaves_cancels_the_review_and_gets_it_back(judged, judge, stream):
    daemon = judged(ADVISOR, Handler.hang, Reply("APPROVE"))
    connection = daemon.open(turn(stream=stream), session="s")
    assert judge.wait_until(lambda: judge.requests)
    connection.close()
    assert judge.wait_until(lambda: not judge.open_connections)
    assert [row["span_type"] for row in daemon.rows(2)] == ["router.discarded", "router.judge"]
    assert daemon.post(turn(), session="s").route[1] == "advisor_approve"
