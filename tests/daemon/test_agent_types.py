"""`by_type` for the agents that a user defines, whose header says only `custom`."""

import pytest

from tests.support.cli import shunt
from tests.support.turns import HAIKU, OPUS, SONNET, STAGE, turn
from tests.support.upstream import Reply, in_order

OVERLAY = f"""{STAGE}
[models.subagents]
type = "passthrough"
target = "{SONNET}"
by_type = {{ test-writer = "{OPUS}", Explore = "{HAIKU}", custom = "claude-opus-5-5" }}
"""


@pytest.fixture
def delegate(serve, anthropic, stream):
    """Starts a daemon whose first reply has an `Agent` call for each (type, prompt)."""

    def start_daemon(*calls, **options):
        tool_calls = [("Agent", {"subagent_type": kind, "prompt": text}) for kind, text in calls]
        anthropic.script = in_order(Reply(calls=tool_calls), Reply("Done."))
        daemon = serve(OVERLAY, **options)
        daemon.post(turn(stream=stream), session="s")
        return daemon

    return start_daemon


def get_subagent_model(daemon, agent, prompt, *steps, header="custom", session="s"):
    content = [{"type": "text", "text": text} for text in ("<system-reminder>", prompt)]
    headers = {"x-claude-code-agent-type": header}
    response = daemon.post(
        turn(*steps, task=content), headers=headers, session=session, agent=agent
    )
    return response.route[0]


def test_the_parents_call_gives_the_type_for_all_turns(delegate):
    daemon = delegate(("reviewer", "Review it"), ("test-writer", "Write “tests”\n"))
    assert get_subagent_model(daemon, "b", "Write “tests”") == OPUS
    assert get_subagent_model(daemon, "b", "A summary after compaction", "Read") == OPUS
    assert get_subagent_model(daemon, "a", "Review it") == "claude-opus-5-5"


def test_calls_with_one_prompt_are_matched_in_order(delegate):
    daemon = delegate(("Explore", "Go"), ("test-writer", "Go"), ("reviewer", "Go"))
    assert get_subagent_model(daemon, "a", "Go", header="Explore") == HAIKU
    assert get_subagent_model(daemon, "b", "Go") == OPUS
    assert get_subagent_model(daemon, "c", "Go") == "claude-opus-5-5"


def test_another_session_does_not_match_the_call(delegate):
    daemon = delegate(("test-writer", "Go"))
    assert get_subagent_model(daemon, "a", "Go", session="other") == "claude-opus-5-5"


def test_a_capture_replays_with_the_type(delegate, tmp_path):
    daemon = delegate(("test-writer", "Go"), capture=tmp_path / "captures")
    get_subagent_model(daemon, "a", "Go")
    daemon.stop()
    assert 'The target for \\"test-writer\\" agents' in shunt("replay", tmp_path, "--json").out
