import gzip
import json

import pytest

from shunt.replay.transcripts import Transcripts
from tests.replay.logs import column, replayed, stamp
from tests.routing.driver import CAPABLE, START
from tests.support.cli import shunt

PROMPT = {"source": "user", "message": "Fix it."}
DONE = {"source": "agent", "message": "Done."}


def trajectory(*steps, **fields):
    agent = {"name": "terminus-2", "version": "2", "model_name": f"anthropic/{CAPABLE}"}
    numbered = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.7", "agent": agent, "steps": numbered, **fields}


def step(calls=(), results=(), **fields):
    """Calls are given by their arguments, and have the ids c0, c1 and so on."""
    listed = [
        {"tool_call_id": f"c{at}", "function_name": "bash_command", "arguments": arguments}
        for at, arguments in enumerate(calls)
    ]
    seen = [{"content": result} if isinstance(result, str) else result for result in results]
    return {**DONE, "tool_calls": listed, "observation": {"results": seen}, **fields}


@pytest.fixture
def turns(tmp_path):
    """Each turn of these steps, and the messages of its request."""

    def read(*steps, **fields):
        path = tmp_path / "trajectory.json"
        path.write_text(json.dumps(trajectory(*steps, **fields)))
        transcripts = Transcripts([path], pytest.fail)

        def collect(_, events):
            return [(it, list(it.turn.messages)) for phase, it in events if phase == "decide"]

        return transcripts.read(transcripts.sources[0], collect)[0]

    return read


def calls_and_results(messages):
    blocks = [block for message in messages for block in message["content"]]
    results = {b["tool_use_id"]: b["content"] for b in blocks if b["type"] == "tool_result"}
    return [(b["input"], results.get(b["id"])) for b in blocks if b["type"] == "tool_use"]


@pytest.mark.parametrize(
    ("acted", "expected"),
    [
        (
            step([{"cmd": "a"}, {"cmd": "b"}], [{"source_call_id": "c1", "content": "B"}, "A"]),
            [({"cmd": "a"}, "A"), ({"cmd": "b"}, "B")],
        ),
        (
            step([{"cmd": "a"}, '{"cmd": "b"}'], ["A", "B", "Mind the format."]),
            [({"cmd": "a"}, "A"), ({"cmd": "b"}, "B")],
        ),
        (
            step([{"keystrokes": "pytest\n"}, {"keystrokes": "ls\n"}], ["screen"]),
            [({"keystrokes": "pytest\nls\n"}, "screen")],
        ),
        (
            step([], ["ran"], message="Let me see.\n```bash\nmake test\n```"),
            [({"command": "make test"}, "ran")],
        ),
        (
            step([{}], [{"content": [{"type": "text", "text": "ok\n\n[stdout]\nok"}]}]),
            [({}, "ok")],
        ),
    ],
    ids=["by-id", "in-order", "one-screen", "command-in-text", "parts-and-appendix"],
)
def test_results_find_their_calls(turns, acted, expected):
    _, (last, messages) = turns(PROMPT, acted, DONE)
    assert calls_and_results(messages) == expected
    assert last.turn.features.task.prompt == "Fix it."


def test_logged_tokens_and_times_are_used(turns):
    metrics = {"prompt_tokens": 900, "completion_tokens": 7, "cached_tokens": 500}
    metrics["extra"] = {"cache_creation_input_tokens": 300}
    (first, _), (second, _) = turns(
        PROMPT, step([{}], ["ok"], metrics=metrics, timestamp=stamp(0)), step(timestamp=stamp(600))
    )
    usage = first.usage
    assert (usage.input, usage.cache_read, usage.cache_write, usage.output) == (100, 500, 300, 7)
    assert (first.served_by, first.estimated, second.estimated) == (CAPABLE, False, True)
    assert (first.turn.time, second.turn.time) == (START, START + 600)


def test_only_requests_are_turns(turns):
    copied, scripted = (
        step([{}], ["a"], is_copied_context=True),
        step([{}], ["b"], llm_call_count=0),
    )
    ((_, messages),) = turns(PROMPT, copied, scripted, DONE, step([{}], ["c"]))
    assert [result for _, result in calls_and_results(messages)] == ["a", "b"]


def test_system_steps_are_no_prompts_and_a_compaction_empties_the_history(turns):
    system = {"source": "system", "message": "That is wrong. #opus"}
    compaction = system | {"extra": {"context_management": {"boundary": "replace"}}}
    *_, (_, messages) = turns(PROMPT, DONE, compaction, PROMPT, DONE)
    assert len(messages) == 1
    *_, (last, _) = turns(system, PROMPT, DONE, system, DONE)
    assert last.turn.features.task.prompt == "Fix it."


def test_codex_sets_plan_mode_in_a_system_step(turns):
    def mode(name):
        notice = f"<collaboration_mode># {name} Mode</collaboration_mode>"
        return {"source": "system", "message": f"Be brief.\n{notice}"}

    for first, second in (("Plan", "Default"), ("Default", "Plan")):
        *_, (last, _) = turns(mode(first), PROMPT, DONE, mode(second), PROMPT, DONE)
        assert last.turn.features.plan_mode == (second == "Plan")


def test_subagents_have_their_own_conversations(turns):
    side = {"extra": {"is_sidechain": True, "agent_id": "a1"}}
    embedded = [trajectory(PROMPT, DONE, trajectory_id="t1")]
    found = turns(PROMPT, DONE, PROMPT | side, DONE | side, subagent_trajectories=embedded)
    assert [(it.turn.delegated, len(sent)) for it, sent in found] == [(0, 1), (1, 1), (1, 1)]
    assert len({it.turn.agent for it, _ in found}) == 3


def test_any_layout_replays_alike():
    failing = step([{}], ["no\n\n[error] tool reported failure"])
    document = trajectory(PROMPT, failing, failing, DONE)
    for data in (json.dumps(document), gzip.compress(json.dumps(document, indent=2).encode())):
        assert column(replayed("-", stdin=data), "source")[-1] == "override"


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (trajectory(PROMPT, {"source": "tool"}), "$.steps[1].source"),
        (trajectory(step(metrics={"prompt_tokens": "9"})), "$.steps[0].metrics.prompt_tokens"),
        (trajectory(PROMPT, DONE, schema_version="ATIF-v3.0"), "shunt reads ATIF-v1"),
        ({"type": "meta", "meta": {"schema_version": "ATIF-v2.0"}}, "shunt reads ATIF-v1"),
        (trajectory(PROMPT), "an ATIF trajectory with no turn"),
    ],
)
def test_what_cannot_be_read_says_why(document, message):
    result = shunt("replay", "-", stdin=json.dumps(document))
    assert (result.code, result.out) == (1, "")
    assert message in result.err
