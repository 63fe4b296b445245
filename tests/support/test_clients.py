"""The strict upstream must accept whatever the real clients send to the real APIs."""

import pytest

from tests.support.clients import run_claude, run_codex
from tests.support.upstream import Reply, Upstream, in_order

# In the default run, tests/e2e shows the same through the daemon.
pytestmark = pytest.mark.real


@pytest.mark.parametrize("model", ["claude-opus-5-6", "claude-haiku-4-5"])
def test_claude_code_finishes_a_task(model, tmp_path):
    note = tmp_path / "note.txt"
    script = in_order(
        Reply("Looking.", [("Read", {"file_path": str(note)})], thinking="It may exist."),
        Reply(calls=[("Write", {"file_path": str(note), "content": "hi"})], thinking="It is new."),
        Reply("Written."),
    )
    with Upstream(script) as upstream:
        result = run_claude(upstream.url, model, "write a note", tmp_path)
    assert upstream.refusals == []
    assert result.stdout.strip() == "Written."
    assert note.read_text() == "hi"
    assert b"It may exist." in upstream.requests[-1].body


def test_codex_finishes_a_task(tmp_path):
    patch = "*** Begin Patch\n*** Add File: note.txt\n+hi\n*** End Patch\n"
    script = in_order(
        Reply("Looking.", [("exec_command", {"cmd": "cat note.txt"})], thinking="It may exist."),
        Reply(calls=[("apply_patch", patch)]),
        Reply("Written."),
    )
    with Upstream(script) as upstream:
        result = run_codex(upstream.url, "gpt-5.5", "write a note", tmp_path)
    assert upstream.refusals == []
    assert result.stdout.strip() == "Written."
    assert (tmp_path / "note.txt").read_text() == "hi\n"
