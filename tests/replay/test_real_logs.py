import json

import pytest

from benchmarks import savings
from tests.replay.logs import replayed
from tests.support.shared import DATA, needs_shared

pytestmark = needs_shared


def lines_of(file):
    return [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]


def test_the_stage_cases(configure):
    cases = json.loads((DATA / "stage-cases.json").read_text())
    assert cases
    for case in cases:
        configure(case["router"])
        (session,) = replayed("-", stdin=json.dumps(case["messages"]))["sessions"]
        got = [{key: turn[key] for key in ("tier", "source", "score")} for turn in session["turns"]]
        assert got == case["expect"], case["name"]


@pytest.mark.real
def test_every_real_reply_is_one_turn():
    replies = {
        line["message"]["id"]
        for file in (DATA / "claude-code").rglob("*.jsonl")
        for line in lines_of(file)
        if line["type"] == "assistant" and line["message"]["model"] != "<synthetic>"
    }
    summary = replayed(DATA / "claude-code")["summary"]
    assert (summary["turns"], summary["damaged_lines"]) == (len(replies), 0)


def test_each_count_in_a_codex_log_is_one_turn():
    for file in (DATA / "codex").iterdir():
        payloads = [line["payload"] for line in lines_of(file)]
        infos = [payload["info"] for payload in payloads if payload.get("info")]
        counts = len({json.dumps(info["total_token_usage"]) for info in infos})
        summary = replayed(file)["summary"]
        measured = summary["turns"] - summary["estimated_turns"]
        assert 0 < measured < counts if "forked_from_id" in payloads[0] else measured == counts


@pytest.mark.real
def test_the_cache_model_is_within_a_tenth_of_what_was_billed():
    folder = DATA / "claude-code"
    modelled = savings.results_of(folder, savings.modelled_on_recorded_models)
    recorded = replayed(folder)["summary"]["baselines"]["recorded"]
    assert sum(cost.usd for cost in modelled) == pytest.approx(recorded, rel=0.1)
