"""What the real clients do with what the launchers give them."""

import json
import os
import re
import subprocess

import pytest

from tests.support import clients
from tests.support.cli import PROGRAM
from tests.support.daemon import eventually
from tests.support.terminal import claude_terminal
from tests.support.turns import OPUS, SONNET, STAGE, entry, keyed
from tests.support.upstream import Reply, in_order


def with_shunt(environment):
    return environment | {k: v for k, v in os.environ.items() if k.startswith("SHUNT_")}


def tiers(server):
    return STAGE + keyed("work", server) + entry(OPUS, work=OPUS) + entry(SONNET, work=SONNET)


@pytest.mark.parametrize("place", [pytest.param("shell", marks=pytest.mark.real), "settings"])
def test_claude_code_does_not_go_through_a_proxy(serve, upstreams, tmp_path, place):
    serve()
    proxy, environment = upstreams(), with_shunt(clients.claude_environment(tmp_path))
    variables = {"HTTPS_PROXY": proxy.url, "no_proxy": "corp.test"}
    if place == "shell":
        environment |= variables
    else:
        (tmp_path / ".claude").mkdir()
        (tmp_path / ".claude" / "settings.json").write_text(json.dumps({"env": variables}))
    done = clients.run_client([PROGRAM, "claude", "-p", "hi"], tmp_path, environment)
    assert (done.stdout, proxy.connections) == ("ok\n", 0)


def test_codex_does_not_go_through_a_proxy(serve, anthropic, upstreams, tmp_path):
    serve(tiers(anthropic))
    proxy = upstreams()
    environment = with_shunt(clients.codex_environment(tmp_path)) | {"HTTP_PROXY": proxy.url}
    command = [PROGRAM, "codex", "exec", *clients.CODEX_OPTIONS, "hi"]
    done = clients.run_client(command, tmp_path, environment)
    assert (done.stdout, proxy.connections) == ("ok\n", 0)


def test_a_codex_session_keeps_its_history_both_ways(serve, anthropic, upstreams, tmp_path):
    def said(server):
        return re.findall(r"word-(\d)", json.dumps(server.requests[-1].json))

    def run(launcher, *words, stdin=""):
        command = [*launcher, "exec", *clients.CODEX_OPTIONS, *words]
        options = {"cwd": tmp_path, "env": environment, "timeout": 120, "check": True}
        return subprocess.run(
            command, input=stdin, capture_output=True, text=True, **options
        ).stderr

    serve(tiers(anthropic))
    own, environment = upstreams(strict=False), with_shunt(clients.codex_environment(tmp_path))
    (tmp_path / ".codex").mkdir()
    provider = f'model_providers.own = {{ name = "own", base_url = "{own.url}/v1" }}'
    (tmp_path / ".codex" / "config.toml").write_text(f'model_provider = "own"\n{provider}')
    plain, launched = [clients.codex_program()], [PROGRAM, "codex"]
    first = re.search(r"session id: (\S+)", run(plain, "word-1"))[1]
    notes = run(launched, "resume", "--last", stdin="word-2")
    assert (said(anthropic), "as a fork" in notes) == (["1", "2"], True)
    run(launched, "resume", "--last", "word-3")
    notes = run(launched, "resume", first, "word-4")
    assert (said(anthropic), "`codex exec fork ID`" in notes) == (["1", "2", "3", "4"], True)
    run(plain, "fork", re.search(r"session id: (\S+)", notes)[1], "word-5")
    assert said(own) == ["1", "2", "3", "4", "5"]


@pytest.mark.real
def test_plain_claude_works_after_a_router_was_selected_with_model(serve, upstreams, tmp_path):
    serve()
    settings_file = tmp_path / "home" / ".claude" / "settings.json"
    with claude_terminal(tmp_path, tmp_path / "home", upstreams().url) as terminal:
        original_settings = json.loads(settings_file.read_text())
        terminal.enter("/model opus")
        terminal.wait_for("Set model to Opus")
        terminal.enter("/model claude-auto")
        terminal.wait_for("Set model to Auto")
        eventually(lambda: "claude-auto" in settings_file.read_text())
        terminal.enter("/exit")
        eventually(lambda: json.loads(settings_file.read_text()) == original_settings)
        assert "failed" not in terminal.screen


def test_the_models_own_alias_bypasses_the_router(serve, anthropic, claude):
    daemon = serve()
    claude("hi", "--model", "sonnet")
    assert [(row["model"], row["effort"]) for row in daemon.rows(1)] == [(SONNET, "medium")]


def test_by_type_matches_an_agent_that_the_user_defines(serve, anthropic, claude):
    overlay = f'type = "passthrough"\ntarget = "{SONNET}"\nby_type = {{ test-writer = "{OPUS}" }}'
    task = {"description": "Test", "prompt": "Write tests", "subagent_type": "test-writer"}
    call = ("Agent", task | {"run_in_background": False})
    anthropic.script = in_order(Reply(calls=[call]), Reply("Done."))
    serve(f"{STAGE}[models.subagents]\n{overlay}")
    agents = {"test-writer": {"description": "Writes tests", "prompt": "You write tests."}}
    claude("Delegate it", "--agents", json.dumps(agents))
    assert [request.model for request in anthropic.requests] == [SONNET, OPUS, SONNET]


@pytest.mark.parametrize(
    "command",
    [
        'eval "$($0 env)"; claude -p /autocompact; claude -p hi',
        pytest.param("$0 run sh -c 'claude -p /autocompact; claude -p hi'", marks=pytest.mark.real),
    ],
)
def test_env_and_run_give_the_clients_usual_limits(serve, anthropic, tmp_path, command):
    serve()
    environment = with_shunt(clients.claude_environment(tmp_path / "home"))
    done = clients.run_client(["sh", "-c", command, PROGRAM], tmp_path, environment)
    [request] = anthropic.requests
    assert ("400k tokens" in done.stdout, request.json["max_tokens"]) == (True, 128_000)
    assert (request.model, request.json["tools"][0]["eager_input_streaming"]) == (SONNET, True)
