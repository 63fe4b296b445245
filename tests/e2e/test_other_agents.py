"""Real opencode, pi and aider, set up with the snippets of docs/agents.md."""

import json
import os
import re
import shlex
import subprocess

import pytest

from tests.support import other_agents
from tests.support.cli import PROGRAM, shunt
from tests.support.clients import run_client
from tests.support.daemon import ledger_rows
from tests.support.scripted_model import ScriptedModel, calls, failing_test
from tests.support.shared import ROOT
from tests.support.turns import OPUS, SONNET
from tests.support.upstream import Reply

pytestmark = pytest.mark.real

PAGE = (ROOT / "docs" / "agents.md").read_text()
EDIT = "hello.py\n```python\n<<<<<<< SEARCH\n{}\n=======\n{}\n>>>>>>> REPLACE\n```\n"


@pytest.fixture
def repository(tmp_path):
    (folder := tmp_path / "payments").mkdir()
    subprocess.run(["git", "init", "-q", folder], check=True)
    return folder


@pytest.fixture
def agent(serve, upstreams, anthropic, tmp_path, repository):
    """Sets an agent up as its section says, and returns a function that runs it."""
    daemon, outside = serve(capture=tmp_path / "capture"), upstreams(strict=False)
    environment = other_agents.quiet_environment(tmp_path / "home", outside.url)
    environment |= {name: value for name, value in os.environ.items() if name.startswith("SHUNT_")}

    def set_up(name, edit=lambda text: text):
        section = PAGE.partition(f"\n## {name}\n")[2].partition("\n## ")[0]
        if file := re.search(r"`~/(\S+)`:\n\n```json\n(.*?)```", section, re.DOTALL):
            (path := tmp_path / "home" / file[1]).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(edit(file[2]).replace("http://127.0.0.1:3001", daemon.url))
        command = shlex.split(re.search(r"```sh\nshunt (.*)", section)[1])
        program = getattr(other_agents, f"{name}_program")()
        environment["PATH"] = f"{program.parent}:{environment['PATH']}"

        def run(*arguments, **options):
            done = run_client([PROGRAM, *command, *arguments], repository, environment, **options)
            assert done.returncode == 0, done.stdout + done.stderr
            assert "warning:" not in done.stderr
            return done.stdout

        return run

    set_up.daemon = daemon
    yield set_up
    assert (anthropic.refusals, outside.connections) == ([], 0)


def stopped(agent):
    agent.daemon.stop()
    return ledger_rows()


@pytest.mark.parametrize(("name", "option"), [("opencode", "run"), ("pi", "-p")])
def test_one_session_climbs_while_a_test_fails(
    agent, anthropic, repository, tmp_path, name, option
):
    command = failing_test(repository).partition(" 2>&1")[0]
    check = calls("bash", command=command, description="Test")
    fix = calls("bash", command="echo hi > done.txt", description="Fix")
    anthropic.script = model = ScriptedModel(check, check, check, fix, check, Reply("Finished."))
    assert "Finished." in agent(name)(option, "fix the test")
    rows = stopped(agent)
    assert [turn.model for turn in model.turns] == [SONNET] * 3 + [OPUS] * 2 + [SONNET]
    main = [row for row in rows if row["kind"] == "main"]
    assert [row["source"] for row in main[3:]] == ["struggle", "steady", "recovered"]
    assert {(row["task"], row["project"]) for row in main} == {(1, "payments")}
    [session] = {row["session"] for row in rows}
    assert [row["kind"] for row in rows if row not in main] == ["title_gen"] * (name == "opencode")
    [replayed] = shunt("replay", tmp_path / "capture", "--json").json["sessions"]
    assert (replayed["session"], replayed["project"]) == (session, "payments")
    sources = [turn["source"] for turn in replayed["turns"] if turn["kind"] == "main"]
    assert sources == [row["source"] for row in main]


def test_opencode_plans_on_the_upper_tier_and_its_subagent_stays_in_the_session(agent, anthropic):
    delegate = calls("task", description="Look", prompt="Look around", subagent_type="general")
    anthropic.script = ScriptedModel(Reply("A plan."), delegate, Reply("Seen."), Reply("Done."))
    opencode = agent("opencode")
    opencode("run", "--agent", "plan", "plan the change")
    opencode("run", "--continue", "--agent", "build", "make the change")
    rows = [row for row in stopped(agent) if row["kind"] != "title_gen"]
    assert [row["kind"] for row in rows] == ["main", "main", "subagent", "main"]
    assert [row["source"] == "plan" for row in rows] == [True, False, False, False]
    assert len({row["session"] for row in rows}) == 1


def test_opencodes_own_provider_follows_the_variable(agent, anthropic):
    settings = {"provider": {"anthropic": {"models": {"claude-auto": {}}}}}
    anthropic.script = ScriptedModel(Reply("Hello."))
    opencode = agent("opencode", lambda text: json.dumps(settings))
    assert "Hello." in opencode("run", "--model", "anthropic/claude-auto", "hi")


def test_aider_edits_a_file_in_one_session(agent, anthropic, repository):
    (file := repository / "hello.py").write_text('print("helo")\n')
    # The first edit does not apply, so aider asks again.
    edits = [EDIT.format(old, 'print("hello")') for old in ("import nothing", 'print("helo")')]
    anthropic.script = lambda request: Reply(
        "Fix a typo" if b"Git commit messages" in request.body else edits.pop(0)
    )
    printed = agent("aider")("--yes-always", "--message", "#opus fix the typo", "hello.py")
    assert file.read_text() == 'print("hello")\n', printed
    rows = [row for row in stopped(agent) if row["source"] != "side_request"]
    assert (len(rows), rows[0]["source"]) == (2, "asked")
    assert rows[0]["session"] == rows[1]["session"] is not None
