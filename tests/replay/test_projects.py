"""Naming sessions, the split by project, and the router that each log gets."""

from datetime import datetime

import pytest

from shunt.config.document import built_in_text
from shunt.control.served_models import ServedModels
from tests.replay.logs import ClaudeLog, CodexLog, replayed, save, stamp
from tests.routing.driver import START
from tests.support.cli import shunt

SECOND = """
[[models]]
id = "claude-other"
[models.router]
type = "auto"
capable_target = "claude-opus-5-6"
efficient_target = "claude-haiku-5-5"
"""


@pytest.fixture
def logs(tmp_path, home):
    (home / "config.toml").unlink()
    claude = ClaudeLog("a", cwd="/code/payments", gitBranch="main").user().calls("Read")
    claude.fields["cwd"] = "/code/payments/src"
    claude.reply().save(tmp_path / "a.jsonl")
    helper = ClaudeLog("h", sessionId="a", cwd="/code/payments/src", isSidechain=True, agentId="x")
    helper.user().reply().save(tmp_path / "a" / "subagents" / "agent-x.jsonl")
    git = {"branch": "fix", "repository_url": "git@example.com:org/shop.git"}
    save(
        tmp_path / "b.jsonl",
        CodexLog(cwd="C:\\code\\shop\\api", git=git).say("user").run(0).count().lines,
    )
    return tmp_path


def routers(document):
    return [session["turns"][0]["model"] for session in document["sessions"]]


def test_sessions_are_named_and_split_by_project(logs):
    document = replayed(logs)
    first, _, codex = document["sessions"]
    assert (first["project"], first["branch"]) == ("payments", "main")
    assert (codex["project"], codex["branch"]) == ("shop", "fix")
    assert datetime.fromisoformat(first["started"]) == datetime.fromisoformat(stamp(0))
    split = document["summary"]["by_project"]
    assert {(p["project"], p["sessions"], p["turns"]) for p in split} == {
        ("payments", 1, 3),
        ("shop", 1, 1),
    }
    assert sum(p["cost_usd"] for p in split) == pytest.approx(
        document["summary"]["cost_usd"], abs=2e-6
    )
    name = f"payments (main), started {datetime.fromtimestamp(START):%Y-%m-%d %H:%M}\n"
    folder, file = shunt("replay", logs).out, shunt("replay", logs / "a.jsonl").out
    assert (name in folder, name in file) == (True, True)
    assert ("\nproject " in folder, "\nproject " in file) == (True, False)


def test_a_hostile_name_stays_text(logs):
    odd = "=1+1 [red]\x1b[2J\u202e\ud83d"
    ClaudeLog("c", cwd=f"/code/{odd}", gitBranch=odd).user().reply().save(logs / "c.jsonl")
    ClaudeLog("d", cwd=["/"], gitBranch=7).user().reply().save(logs / "d.jsonl")
    for flags in ((), ("--explain",)):
        out = shunt("replay", logs, *flags).out
        assert out.count("=1+1 [red]\ufffd[2J\ufffd\ufffd") == 3
        assert "\n(none) " in out
        assert out.replace("\n", "").isprintable()


def test_each_log_gets_a_router_that_its_client_could_use(logs, configure):
    assert routers(replayed(logs)) == ["claude-auto", "claude-auto", "codex-auto"]
    assert "Routers: claude-auto=3, codex-auto=1\n" in shunt("replay", logs).out
    assert routers(replayed(logs, "--model", "codex-auto")) == ["codex-auto"] * 3
    configure()
    assert routers(replayed(logs)) == ["auto"] * 3


def test_a_codex_log_gets_the_router_that_the_launcher_would_start(logs, home):
    mixed = """
    [[upstreams]]
    name = "anthropic"
    provider = "anthropic"
    [[models]]
    id = "mixed"
    router = { type = "random", targets = ["gpt-6.2-sol", "claude-opus-5-6"] }
    """
    text = built_in_text().replace("# The same for Codex.", mixed)
    (home / "config.toml").write_text(text)
    served = ServedModels(shunt("check", "--json").json, anthropic=False)
    assert routers(replayed(logs / "b.jsonl")) == [served.default()] == ["mixed"]


def test_a_projects_model_applies_to_its_logs(logs, home):
    project = '[[projects]]\npath = "/code/payments"\nmodel = ["codex-auto", "claude-other"]\n'
    (home / "config.toml").write_text(built_in_text() + SECOND + project)
    ClaudeLog("c", cwd="/code/payments2\0").user().reply().save(logs / "c.jsonl")
    assert routers(replayed(logs)) == ["claude-other", "claude-other", "codex-auto", "claude-auto"]
    assert shunt("tune", logs / "a.jsonl", "--json").json["model"] == "claude-other"


def test_tune_reports_on_each_router(logs):
    tuned = shunt("tune", logs, "--json").json
    [other] = tuned["other_routers"]
    assert [(each["model"], each["turns"]) for each in (tuned, other)] == [
        ("claude-auto", 3),
        ("codex-auto", 1),
    ]
    assert shunt("tune", logs).out.count("# Set these in") == 2
    assert shunt("tune", logs / "b.jsonl", "--json").json["model"] == "codex-auto"
    assert shunt("tune", logs, "--json", "--model", "claude-auto").json["turns"] == 4


def test_a_transcript_without_times_has_no_start():
    [session] = replayed("-", stdin='[{"role": "user", "content": "Hello"}]')["sessions"]
    assert (session["started"], session["project"]) == (None, None)
