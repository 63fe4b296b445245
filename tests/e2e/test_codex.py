"""Real Codex, launched by `shunt codex`."""

import pytest

from tests.support.cli import shunt
from tests.support.turns import OPUS, SONNET, STAGE, entry, keyed
from tests.support.upstream import Reply, in_order


def runs(command):
    return Reply("Next.", [("exec_command", {"cmd": command})], thinking="Try it.")


@pytest.mark.parametrize(
    ("kind", "model"),
    [("responses", "gpt-5.5"), pytest.param("anthropic", SONNET, marks=pytest.mark.real)],
)
def test_a_task_goes_up_to_a_claude_tier(serve, codex, upstreams, tmp_path, kind, model):
    cheap = upstreams(in_order(runs("exit 1"), runs("cat missing")))
    strong = upstreams(in_order(runs("echo hi > done.txt"), Reply("Finished.")))
    tables = keyed("cheap", cheap, kind) + keyed("strong", strong)
    serve(STAGE + tables + entry(SONNET, cheap=model) + entry(OPUS, strong=OPUS))
    assert codex("do the task") == "Finished."
    assert (len(cheap.requests), len(strong.requests), cheap.refusals + strong.refusals) == (
        2,
        2,
        [],
    )
    assert (tmp_path / "done.txt").read_text() == "hi\n"
    [log] = (tmp_path / "home").glob(".codex/sessions/**/*.jsonl")
    assert shunt("replay", log, "--json").json["summary"]["by_target"] == {SONNET: 2, OPUS: 2}
