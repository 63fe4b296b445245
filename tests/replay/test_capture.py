import json

import pytest

from shunt.wire.ids import hashed
from tests.replay.logs import column, jsonl, replayed, stamp
from tests.routing.driver import CAPABLE, EFFICIENT, TROUBLE, conversation
from tests.support.cli import shunt

SESSION = {"X-Claude-Code-Session-Id": "raw"}
JUDGE = {"type": "llm_classifier", "strong_target": CAPABLE, "weak_target": EFFICIENT}


def request(calls="", path="/v1/messages?beta=true", **body):
    body = {"model": "auto", "max_tokens": 9000, "messages": conversation(calls), **body}
    return {"time": stamp(0), "path": path, "headers": SESSION, "body": body}


def captured(line, decided, committed=None, recorded=None, **fields):
    order = {"decided": decided, "committed": committed, "recorded": recorded}
    status = 200 if committed else 429
    return line | {"version": 1, "session": "abc", "order": order, "status": status, **fields}


def replay(*lines):
    return replayed("-", stdin=jsonl(lines))


def test_lines_without_a_version_are_requests_in_a_row():
    count = request(TROUBLE, "/v1/messages/count_tokens")
    document = replay(count, request(), request(max_tokens=1), request(TROUBLE), request())
    assert column(document, "source") == ["no_signal", "aux_probe", "override", "sticky"]
    assert document["sessions"][0]["session"] == hashed("raw")


def test_a_responses_request_is_read_as_the_daemon_reads_it():
    body = {"model": "auto", "input": "Fix it."}
    line = {"time": stamp(0), "path": "/v1/responses", "headers": {"session-id": "c"}, "body": body}
    assert replay(line)["sessions"][0]["session"] == hashed("c")


def test_overlapping_turns_follow_the_counter_and_not_the_file():
    slow = captured(request(TROUBLE), 1, 4, 7)
    document = replay(captured(request(), 2, 3), captured(request(), 5, 6), slow)
    assert column(document, "source") == ["override", "no_signal", "sticky"]
    assert document["sessions"][0]["session"] == "abc"


def test_a_refused_turn_moves_no_pin_and_costs_nothing():
    document = replay(captured(request(TROUBLE), 1), captured(request(), 2))
    assert column(document, "source") == ["override", "no_signal"]
    assert document["summary"]["cost_usd"] == 0


def test_what_else_the_daemon_knew_is_honoured(configure):
    configure({"fallback": True})
    document = replay(
        captured(request(), 1, 2, forced="other"),
        captured(request(TROUBLE), 3, 4, over_budget=True),
        captured(request(), 5, 6, fell_back=True),
        captured(request(model="plain"), 7, 8),
    )
    assert column(document, "source") == ["forced", "budget", "fallback", None]
    assert column(document, "target") == ["other", EFFICIENT, CAPABLE, "plain"]


def test_recorded_usage_brings_a_session_down(configure):
    configure({"deescalate": "cache_aware", "min_dwell_turns": 1})
    usage = {"output": 500, "cache_write_5m": 10_000}
    first = captured(request(TROUBLE), 1, 2, 3, usage=usage, target=CAPABLE)
    document = replay(first, captured(request("Edit"), 4, 5))
    assert column(document, "source") == ["override", "cache_payback"]
    assert document["summary"]["baselines"]["recorded"] == pytest.approx(0.06)


def test_a_recorded_verdict_stands_in_for_the_judge(configure, dead_url):
    upstream = {"name": "anthropic", "kind": "anthropic", "base_url": dead_url, "auth": "none"}
    router = {"mode": "escalation", "classifier_target": "j", "escalation": {"confirmations": 1}}
    configure(JUDGE | router, upstreams=[upstream])
    answer = {"outcome": "ok", "text": json.dumps({"escalate": True, "reason": "stuck"})}
    judged = captured(request(), 3, 4, held=[{"outcome": "ok"}], answers=[answer])
    document = replay(captured(request(), 1, 2), judged)
    assert column(document, "would_judge") == [True, False]
    assert column(document, "source") == ["escalation_weak", "escalation_latch"]


def test_a_newer_version_is_refused():
    result = shunt("replay", "-", stdin=jsonl([request() | {"version": 2, "headers": []}]))
    assert (result.code, result.out) == (1, "")
    assert "capture of format 2" in result.err
