"""`shunt run`, with an agent that prints what it was given."""

import os
import shlex
import textwrap
from unittest.mock import patch

import pytest

from tests.support.cli import installed, shunt
from tests.support.turns import OPUS, SONNET, STAGE, entry, keyed

TOKEN = "anns-token-0123456789"


@pytest.fixture(autouse=True)
def agents(tmp_path, monkeypatch):
    for name in ("agent", "aider", "opencode", "pi"):
        (tmp_path / name).write_text('#!/bin/sh\necho "$ANTHROPIC_BASE_URL $*"; exit 7')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path))
    for name in [n for n in os.environ if n.upper().endswith("_PROXY") or n.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


def given_to(agent):
    """The result, and the variables that differ from the shell's. None if nothing was run."""
    with patch("os.execve", side_effect=SystemExit(0)) as execute, patch("signal.signal"):
        result = shunt("run", agent)
    if not execute.called:
        return result, None
    environment = execute.call_args.args[2]
    names = environment.keys() | os.environ.keys()
    return result, {n: environment.get(n) for n in names if environment.get(n) != os.environ.get(n)}


def test_it_starts_the_daemon_and_becomes_the_agent(detached):
    result = installed("run", "agent", "--help", "--", "-x")
    url = shunt("status", "--json").json["url"]
    assert (result.code, result.out) == (7, f"{url} --help -- -x\n")


def test_each_agent_gets_the_addresses_as_it_reads_them(serve, monkeypatch):
    url = serve().url
    monkeypatch.setenv("ANTHROPIC_API_BASE", "https://api.anthropic.com")
    common = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_BASE": None,
        "OPENAI_API_BASE": f"{url}/v1",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    script = shunt("env", "--shell", "sh").out
    common |= dict(word.split("=", 1) for word in shlex.split(script) if word != "export")
    assert common["ANTHROPIC_MODEL"] == "claude-auto"
    assert given_to("aider")[1] == common
    assert given_to("agent")[1] == common | {"OPENAI_BASE_URL": f"{url}/v1"}
    assert given_to("opencode")[1]["ANTHROPIC_BASE_URL"] == f"{url}/v1"


def test_pi_is_told_when_it_would_go_around_shunt(serve, tmp_path):
    url = serve().url
    assert "will go around shunt" in given_to("pi")[0].err
    (tmp_path / "models.json").write_text(f'{{"baseUrl": "{url}"}}')
    assert given_to("pi")[0].err == ""


def test_what_cannot_be_run(serve, tmp_path):
    assert shunt("run").code == 2
    assert shunt("run", "absent")[::2] == (1, "error: `absent` is not on the PATH\n")
    serve()
    (tmp_path / "agent").write_text("no program")
    assert installed("run", "./agent")[::2] == (
        1,
        "error: `./agent` cannot be run: Exec format error\n",
    )


@pytest.mark.parametrize("variable", ["ANTHROPIC_BASE_URL", "OPENAI_API_BASE"])
def test_a_gateways_key_goes_nowhere_else(serve, upstreams, monkeypatch, tmp_path, home, variable):
    daemon, gateway = serve(), upstreams()
    (tmp_path / ".env").write_text(f'  export {variable}\t= "{gateway.url}"\n')
    assert f".env sets {variable}" in given_to("agent")[0].err
    monkeypatch.setenv(variable, gateway.url)
    result, given = given_to("agent")
    assert (result.code, given) == (1, None)
    advice = textwrap.dedent(
        "".join(line for line in result.err.splitlines(True) if line[0] == " ")
    )
    assert shunt("init").code == 0
    assert daemon.reload((home / "config.toml").read_text() + advice) is None
    assert daemon.url in given_to("agent")[1][variable]


def test_a_key_is_supplied_only_where_none_passes_through(serve, upstreams, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", f"ann:{TOKEN}")
    models = keyed("anthropic", upstreams()) + entry(OPUS, anthropic=OPUS)
    daemon = serve(STAGE + models + entry(SONNET, anthropic=SONNET))
    assert given_to("agent")[1]["ANTHROPIC_API_KEY"] == "shunt-placeholder"
    assert daemon.reload("[server.auth]\n" + STAGE, force=True) is None
    monkeypatch.setenv("SHUNT_URL", daemon.url)
    assert "needs a valid token" in given_to("agent")[0].err
    monkeypatch.setenv("SHUNT_TOKEN", TOKEN)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "own-key")
    given = given_to("agent")[1]
    assert ("ANTHROPIC_API_KEY" in given, given["OPENAI_API_KEY"]) == (False, TOKEN)
    assert given["ANTHROPIC_CUSTOM_HEADERS"] == f"x-shunt-token: {TOKEN}"
    assert TOKEN not in str(given_to("pi")[1])
