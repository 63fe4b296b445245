"""`shunt claude`, `codex` and `env`, with a client that prints what it was given."""

import json
import os
import socket
import subprocess
import sys
import tomllib

import pytest

from shunt.config import paths
from shunt.control import claude_settings
from shunt.control.codex_sessions import rewrite_resume
from shunt.wire.codings import zstd
from tests.support.cli import installed, shunt
from tests.support.turns import OPUS, SONNET, STAGE, entry, keyed

ECHO = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"


@pytest.fixture(autouse=True)
def clients(tmp_path, monkeypatch):
    for name in ("claude", "codex"):
        (tmp_path / name).write_text(f"#!{sys.executable}\n{ECHO}")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex-home"))
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


def own_models(server, kind="anthropic"):
    return STAGE + keyed("work", server, kind) + entry(OPUS, work=OPUS) + entry(SONNET, work=SONNET)


def settings_file(home, **env):
    path = home / "claude" / "settings.json"
    path.parent.mkdir()
    path.write_text(json.dumps({"env": env}), encoding="utf-8-sig")
    return path


@pytest.mark.parametrize(
    ("options", "login", "keeps_key"),
    [
        (["--overflow", "anthropic"], "t", False),
        (["--overflow", "anthropic"], "", True),
        ([], "t", True),
    ],
)
def test_an_overflows_key_does_not_replace_the_login(
    serve, dead_url, monkeypatch, options, login, keeps_key
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", login)
    shunt("init", *options)
    serve(paths.default_config().read_text().replace("https://api.anthropic.com", dead_url))
    assert ("ANTHROPIC_API_KEY" in installed("claude").json[1]) == keeps_key
    assert ("not your plan" not in shunt("env").err) == keeps_key


def test_claude_starts_the_daemon_and_gets_its_settings_both_ways(detached):
    arguments, environment = installed("claude", "-p", "do it", "--help", "--", "-x").json
    assert (arguments[0], arguments[2:]) == ("--settings", ["-p", "do it", "--help", "--", "-x"])
    given = json.loads(arguments[1])["env"]
    assert given == {
        "ANTHROPIC_BASE_URL": shunt("status", "--json").json["url"],
        "ANTHROPIC_MODEL": "claude-auto",
        "ANTHROPIC_CUSTOM_MODEL_OPTION": "claude-auto",
        "ANTHROPIC_CUSTOM_MODEL_OPTION_NAME": "Auto (shunt)",
        "ANTHROPIC_CUSTOM_MODEL_OPTION_DESCRIPTION": "claude-auto routes each turn: "
        "haiku, sonnet, opus, deep",
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
        "CLAUDE_CODE_ENABLE_GATEWAY_MODEL_DISCOVERY": "1",
        "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1",
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "1000000",
        "ENABLE_TOOL_SEARCH": "true",
    }
    assert given.items() <= environment.items()


def test_the_users_own_settings_are_merged_and_their_secrets_kept_off_the_command_line(
    serve, tmp_path
):
    serve()
    (tmp_path / "own.json").write_text('{"theme": "dark", "env": {"A": "1", "MY_KEY": "secret"}}')
    arguments, environment = installed("claude", "--settings", "own.json", "-p").json
    merged = json.loads(arguments[1])
    assert (merged["theme"], merged["env"]["A"], arguments[2:]) == ("dark", "1", ["-p"])
    assert ("secret" in arguments[1], environment["MY_KEY"]) == (False, "secret")


def test_a_placeholder_stands_in_only_where_no_login_is_of_use(serve, anthropic, monkeypatch):
    daemon = serve()
    assert "ANTHROPIC_AUTH_TOKEN" not in shunt("env").out
    daemon.reload(own_models(anthropic))
    assert "ANTHROPIC_AUTH_TOKEN" in shunt("env").out
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-users")
    assert "ANTHROPIC_AUTH_TOKEN" not in shunt("env").out


def test_a_base_url_of_another_gateway_stops_the_launch_until_it_is_an_upstream(serve, home):
    daemon, url = serve(), "https://gateway.example/anthropic"
    path = settings_file(home, ANTHROPIC_BASE_URL=url)
    for command in ("claude", "env"):
        result = installed(command)
        assert (result.code, result.out) == (1, "")
        assert str(path) in result.err
    assert str(path) in json.dumps(shunt("doctor", "--json").json)
    table = "\n".join(line for line in result.err.splitlines() if line.startswith("  "))
    assert daemon.reload(table + STAGE) is None
    result = installed("claude")
    assert (result.json[1]["ANTHROPIC_BASE_URL"], "warning" in result.err) == (daemon.url, False)


def test_a_gateway_that_is_not_the_only_passthrough_gets_a_warning(serve, home, anthropic):
    url = "https://gateway.example"
    serve(f'[[upstreams]]\nname = "work"\nbase_url = "{url}"\nauth = "passthrough"\n' + STAGE)
    settings_file(home, ANTHROPIC_BASE_URL=url)
    warning = f"can also go to 127.0.0.1:{anthropic.port}"
    for command in ("claude", "env"):
        result = installed(command)
        assert (result.code, warning in result.err) == (0, True)
    assert warning in shunt("doctor", "--json").out


def test_a_cloud_setting_stops_the_launch(serve, monkeypatch):
    serve()
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    assert "would go around shunt" in installed("claude").err


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CLAUDE_CODE_USE_MANTLE", "yes"),
        ("CLAUDE_CODE_USE_ANTHROPIC_AWS", " On "),
        ("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "TRUE"),
        ("ANTHROPIC_UNIX_SOCKET", "client.sock"),
    ],
)
@pytest.mark.parametrize("file", ["settings.json", ".claude.json"])
def test_each_way_around_shunt_is_refused(home, file, name, value):
    path = settings_file(home, **{name: value}).rename(home / "claude" / file)
    assert f"{path} sets {name}" in shunt("env").err
    path.write_text(json.dumps({"env": {name: "" if "SOCKET" in name else "off"}}))
    assert shunt("env").code == 0


def test_managed_drop_ins_count_in_their_order(tmp_path, monkeypatch, dead_url):
    def drop_in(name, **env):
        (tmp_path / "managed-settings.d" / name).write_text(json.dumps({"env": env}))
        return shunt("env").err

    monkeypatch.setattr(claude_settings, "MANAGED_DIRECTORIES", [tmp_path])
    (tmp_path / "managed-settings.d").mkdir()
    assert drop_in(".hidden.json", ANTHROPIC_BASE_URL=dead_url) == ""
    assert "10.json points Claude Code at" in drop_in("10.json", ANTHROPIC_BASE_URL=dead_url)
    assert drop_in("20.json", ANTHROPIC_BASE_URL="http://localhost:3001") == ""
    assert "30.json sets CLAUDE_CODE_USE_VERTEX" in drop_in("30.json", CLAUDE_CODE_USE_VERTEX="on")
    assert drop_in("30.json", HTTPS_PROXY=dead_url) == ""
    assert "add 127.0.0.1" in drop_in("30.json", HTTPS_PROXY=dead_url, no_proxy="corp")


def test_a_second_settings_option_does_not_replace_shunts(serve):
    daemon = serve()
    arguments = installed("claude", "--settings", "{}", "-p", '--settings={"theme": "x"}').json[0]
    settings = json.loads(arguments[1])
    assert (settings["env"]["ANTHROPIC_BASE_URL"], settings["theme"]) == (daemon.url, "x")
    assert arguments[2:] == ["-p"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ["127.0.0.1", "127.0.0.1"]),
        ({"NO_PROXY": "a, .b"}, ["a,.b,127.0.0.1", "a,.b,127.0.0.1"]),
        ({"no_proxy": "a", "NO_PROXY": "127.0.0.1"}, ["a,127.0.0.1", "127.0.0.1"]),
        ({"no_proxy": "*"}, ["*", "*,127.0.0.1"]),
    ],
)
def test_env_adds_the_daemon_to_both_spellings_of_no_proxy(monkeypatch, dead_url, given, expected):
    for name, value in (given | {"all_proxy": dead_url}).items():
        monkeypatch.setenv(name, value)
    script = shunt("env", "--shell", "sh").out + "printenv no_proxy; printenv NO_PROXY"
    assert subprocess.check_output(["sh", "-c", script], text=True).split() == expected


def test_doctor_warns_of_a_proxy_that_does_not_spare_the_daemon(serve, monkeypatch, dead_url):
    serve()
    monkeypatch.setenv("HTTP_PROXY", dead_url)
    assert "add 127.0.0.1 to NO_PROXY" in shunt("doctor", "--json").out
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert "NO_PROXY" not in shunt("doctor", "--json").out


def test_a_saved_router_id_gets_a_warning_and_the_file_stays(serve, home):
    serve()
    (path := settings_file(home)).write_text(saved := '{"model": "claude-auto"}')
    for said in (installed("claude").err, shunt("env").err, shunt("doctor", "--json").out):
        assert ("/model default" in said, str(path) in said) == (True, True)
    assert path.read_text() == saved
    for model in ("opus", OPUS, 7):
        path.write_text(json.dumps({"model": model}))
        assert shunt("env").err == ""


def test_plain_http_to_another_machine_gets_a_warning(serve, monkeypatch):
    daemon = serve('[server]\nallowed_hosts = ["team.test"]\n' + STAGE)
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve("127.0.0.1", *rest))
    monkeypatch.setenv("SHUNT_URL", f"http://team.test:{daemon.port}")
    result = shunt("env")
    assert (result.code, "team.test over plain HTTP" in result.err) == (0, True)
    monkeypatch.setenv("SHUNT_URL", daemon.url)
    assert shunt("env").err == ""


def test_codex_is_told_which_session_to_continue(tmp_path):
    def saved(name, provider, source="cli", cwd=tmp_path, **more):
        meta = {"id": name, "model_provider": provider, "source": source, "cwd": str(cwd), **more}
        line = json.dumps({"type": "session_meta", "payload": meta}).encode()
        (log := sessions / f"rollout-{name}.jsonl.zst").write_bytes(zstd.compress(line))
        os.utime(log, (0, len(list(sessions.iterdir()))))

    def given(line):
        notes = []
        return " ".join(rewrite_resume(line.split(), notes.append)), len(notes)

    (sessions := tmp_path / "codex-home" / "sessions" / "2026").mkdir(parents=True)
    assert given("resume --last") == ("resume --last", 0)
    saved("a", "openai")
    saved("b", "openai", "exec")
    saved("c", "openai", cwd=tmp_path / "other")
    saved("d", "openai", {"subagent": "review"})
    (sessions / "rollout-damaged.jsonl").write_text("{")
    assert given("-m resume resume --last") == ("-m resume fork a", 1)
    assert given("exec --json resume --last go") == ("exec --json fork b go", 1)
    assert given("e resume --all --last") == ("e fork c -", 1)
    assert given("-C other fork --last") == ("-C other fork c", 1)
    assert given("resume") == ("resume", 1)
    saved("e", "shunt", forked_from_id="a")
    assert given("resume a -- -go") == ("resume e -- -go", 1)
    for line in ("resume --last", "resume e", "resume a-name", "fork a", "exec go", "exec", ""):
        assert given(line) == (line, 0)


def test_an_option_that_takes_codex_around_shunt_is_named(serve, anthropic):
    serve(own_models(anthropic))
    assert "--oss takes Codex around" in installed("codex", "--oss").err
    assert "takes Codex around" in installed("codex", "exec", "-c", 'model_provider="own"').err


def test_a_missing_client_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "npm install -g @openai/codex" in shunt("codex").err


def test_shunt_url_names_another_daemon_and_the_token_is_never_printed(
    serve, anthropic, monkeypatch, tmp_path
):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:a-token")
    daemon = serve('[server.auth]\nheader = "x-team"\n' + own_models(anthropic))
    remote = os.environ | {"SHUNT_HOME": str(tmp_path / "other"), "SHUNT_URL": daemon.url + "/"}
    assert "$SHUNT_TOKEN" in installed("claude", env=remote).err
    remote["SHUNT_TOKEN"] = "a-token"
    arguments, environment = installed("claude", env=remote).json
    assert environment["ANTHROPIC_CUSTOM_HEADERS"] == "x-team: a-token"
    script = installed("env", "--shell", "sh", env=remote).out
    assert "a-token" not in script + str(arguments) + str(installed("codex", env=remote).json[0])
    shown = subprocess.check_output(
        ["sh", "-c", script + "printenv ANTHROPIC_CUSTOM_HEADERS"], env=remote
    )
    assert (shown, (tmp_path / "other").exists()) == (b"x-team: a-token\n", False)


def test_env_works_before_a_start_and_an_id_stays_text(home):
    odd = "claude-$(id)'`x`"
    (home / "config.toml").write_text(STAGE.replace("claude-auto", odd))
    script = shunt("env", "--shell", "bash").out + "printenv ANTHROPIC_MODEL ANTHROPIC_BASE_URL"
    shown = subprocess.check_output(["sh", "-c", script], text=True)
    assert shown == f"{odd}\nhttp://127.0.0.1:3001\n"
    assert (
        r"""set -gx ANTHROPIC_MODEL 'claude-$(id)\'`x`';""" in shunt("env", "--shell", "fish").out
    )


def test_codex_gets_overrides_or_the_table_to_add(serve, anthropic):
    daemon = serve(STAGE)
    refused = installed("codex")
    assert (refused.code, "[[upstreams]]" in refused.err) == (1, True)
    daemon.reload(own_models(anthropic))
    *overrides, last = installed("codex", "exec").json[0]
    given = tomllib.loads("\n".join(overrides[1::2]))
    assert (given["model"], given["model_provider"], last) == ("claude-auto", "shunt", "exec")
    provider = {"name": "shunt", "base_url": f"{daemon.url}/v1", "wire_api": "responses"}
    assert given["model_providers"] == {"shunt": provider}
