"""Real Claude Code, launched by `shunt claude`, against upstreams that refuse what real ones do."""

import json

import pytest

from shunt.config import paths
from shunt.config.extra import DEFAULT_EMBEDDER
from shunt.config.starter import starter_text
from shunt.embedding.embedder import load
from tests.support import clients
from tests.support.cli import installed, shunt
from tests.support.daemon import ledger_rows
from tests.support.judges import ADVISOR, with_judge
from tests.support.process import crash
from tests.support.shared import ROOT
from tests.support.turns import HAIKU, OPUS, SONNET, STAGE, entry, keyed
from tests.support.upstream import Reply, in_order

OLDER = ("claude-opus-4-8", "claude-sonnet-4-6", "claude-haiku-4-5")
OLDER_CONFIG = f"""{STAGE.replace(OPUS, OLDER[0]).replace(SONNET, OLDER[1])}
[models.subagents]
type = "passthrough"
target = "{OLDER[2]}"
"""
NOTE = '[models.router.handoff_notes]\nescalation_note = "The last model got stuck."\n'


def step(tool, **arguments):
    return Reply("Next.", [(tool, arguments)], thinking=f"Try {tool}.")


def stumbles(folder):
    return [step("Read", file_path=str(folder / "missing")), step("Bash", command="exit 3")]


def writes(folder):
    return [step("Write", file_path=str(folder / "done.txt"), content="hi"), Reply("Finished.")]


def by_speaker(main, subagent=None):
    def script(request):
        if not request.json.get("tools"):
            return Reply('{"title": "A task"}')
        return (subagent if "x-claude-code-agent-id" in request.headers else main)(request)

    return script


@pytest.mark.parametrize(
    ("config", "capable", "efficient", "delegate"),
    [
        (starter_text(None, "stage"), OPUS, SONNET, SONNET),
        pytest.param(OLDER_CONFIG, *OLDER, marks=pytest.mark.real),
    ],
    ids=["stage profile", "older models"],
)
def test_a_task_goes_up_after_two_failures_and_its_capture_replays(
    detached, claude, anthropic, home, tmp_path, config, capable, efficient, delegate
):
    (home / "config.toml").write_text(config)
    agent = step("Agent", description="Look", prompt="Look around", run_in_background=False)
    anthropic.script = by_speaker(
        in_order(*stumbles(tmp_path), agent, *writes(tmp_path)),
        in_order(step("Bash", command="true"), Reply("Nothing here.")),
    )
    shunt("start", "--capture", tmp_path / "captures")
    assert claude("do the task") == "Finished."
    shunt("stop")
    assert ((tmp_path / "done.txt").read_text(), anthropic.refusals) == ("hi", [])
    rows = ledger_rows()
    served = {
        kind: [r["target"] for r in rows if r["kind"] == kind] for kind in ("main", "subagent")
    }
    assert served["main"][:5] == [efficient, efficient, capable, capable, capable]
    assert served["subagent"] == [delegate, delegate]

    def decided(turns):
        return [(t["kind"], t["target"], t["source"], bool(t["flip"]), t["reason"]) for t in turns]

    sessions = shunt("replay", tmp_path / "captures", "--json").json["sessions"]
    assert sorted(decided(t for one in sessions for t in one["turns"])) == sorted(decided(rows))


@pytest.mark.parametrize("kind", ["chat", pytest.param("responses", marks=pytest.mark.real)])
def test_a_session_flips_from_another_vendor_to_claude(
    serve, claude, anthropic, upstreams, tmp_path, kind
):
    other = upstreams(by_speaker(in_order(*stumbles(tmp_path))))
    anthropic.script = by_speaker(in_order(*writes(tmp_path)))
    serve(STAGE + NOTE + keyed("other", other, kind) + entry(SONNET, other="gpt-5.5"))
    assert claude("do the task") == "Finished."
    assert other.refusals + anthropic.refusals == []
    assert [seen.model for seen in anthropic.requests if seen.json.get("tools")] == [OPUS] * 2
    assert (tmp_path / "done.txt").exists()


def test_a_redo_never_reaches_the_client(serve, claude, anthropic, upstreams, tmp_path):
    draft = Reply("I give up.", thinking="Too hard.")
    anthropic.script = by_speaker(in_order(step("Bash", command="true"), draft, *writes(tmp_path)))
    serve(with_judge(ADVISOR, upstreams(in_order(Reply("REDO Write the file.")))))
    assert claude("do the task") == "Finished."
    assert anthropic.refusals == []
    assert [b"I give up." in seen.body for seen in anthropic.requests[-2:]] == [True, False]
    [log] = (tmp_path / "home").glob(".claude/projects/*/*.jsonl")
    assert "I give up." not in log.read_text()


@pytest.mark.cluster
@pytest.mark.real
def test_what_was_asked_picks_the_target_and_tool_turns_stay(serve, claude, anthropic):
    load(DEFAULT_EMBEDDER, download=True)
    serve((ROOT / "examples" / "cluster.toml").read_text())
    for prompt, target in [
        ("How should we architect the queue for background jobs?", OPUS),
        ("Rename the variable tmp to total", HAIKU),
    ]:
        anthropic.requests.clear()
        anthropic.script = by_speaker(in_order(step("Bash", command="true"), Reply("Finished.")))
        assert claude(prompt) == "Finished."
        assert [seen.model for seen in anthropic.requests if seen.json.get("tools")] == [target] * 2


def test_a_base_url_in_the_users_settings_does_not_take_it_around_shunt(
    serve, claude, anthropic, tmp_path
):
    serve()
    settings = tmp_path / "home" / ".claude" / "settings.json"
    settings.parent.mkdir()
    settings.write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": anthropic.url}}))
    assert claude("say ok") == "ok"
    assert anthropic.requests[-1].model == SONNET


@pytest.mark.parametrize("kind", ["anthropic", "responses"])
@pytest.mark.real
def test_a_routed_session_resumes_without_shunt(
    serve, claude, anthropic, upstreams, tmp_path, kind
):
    script = by_speaker(
        in_order(step("Bash", command="true"), Reply("Paused.", thinking="Enough."))
    )
    model = SONNET if kind == "anthropic" else "gpt-5.5"
    daemon = serve(STAGE + keyed("other", upstreams(script), kind) + entry(SONNET, other=model))
    assert claude("begin") == "Paused."
    daemon.stop()
    direct = clients.claude_environment(tmp_path / "home") | {"ANTHROPIC_BASE_URL": anthropic.url}
    command = [clients.claude_program(), "-p", "go on", "--continue", "--model", "opus"]
    assert clients.run_client(command, tmp_path, direct).stdout.strip() == "ok"
    assert (anthropic.requests[-1].model, b"Paused." in anthropic.requests[-1].body) == (OPUS, True)
    assert anthropic.refusals == []


@pytest.mark.real
def test_a_task_stays_on_capable_through_a_restart_and_a_crash(
    detached, claude, anthropic, tmp_path
):
    def after(event, reply):
        def answer(handler):
            event()
            handler.send(reply)

        return answer

    def reads():
        return step("Read", file_path=str(tmp_path / "notes"))

    (tmp_path / "notes").write_text("x")
    # By the restart, the failures have left the router's window: only the pin holds the tier.
    steps = [*stumbles(tmp_path), *[writes(tmp_path)[0], reads()] * 2]
    steps += [after(lambda: installed("restart"), reads()), writes(tmp_path)[0]]
    steps += [lambda handler: crash(), reads(), Reply("Finished.")]
    anthropic.script = by_speaker(in_order(*steps))
    # Otherwise the built-in router would soon come down by itself, on so small a conversation.
    paths.default_config().write_text(STAGE)
    assert claude("do the task") == "Finished."
    models = [request.model for request in anthropic.requests if request.json.get("tools")]
    assert (models, anthropic.refusals) == ([SONNET] * 2 + [OPUS] * (len(steps) - 2), [])
    log = shunt("logs", "-n", 100).out
    assert ("takes over" in log, "crash:" in log) == (True, True)
    assert f"{OPUS} sticky 200" in log.splitlines()[-1]
