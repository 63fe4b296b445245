"""The settings that the launchers give the clients, and the user's own, which always win."""

import json
import shlex
import subprocess

import pytest

from shunt.config.document import built_in_text
from shunt.control import saved_model
from tests.support.cli import shunt
from tests.support.turns import OPUS, PRICED, SONNET, STAGE, entry, keyed

COMPACT_WINDOW, OUTPUT_LIMIT = "CLAUDE_CODE_AUTO_COMPACT_WINDOW", "CLAUDE_CODE_MAX_OUTPUT_TOKENS"
EFFORT_LINE = "x-shunt-selected-effort: medium"


@pytest.fixture
def write_user_settings(home):
    (home / "claude").mkdir()
    return lambda settings: (home / "claude" / "settings.json").write_text(json.dumps(settings))


def read_exports():
    words = shlex.split(shunt("env", "--shell", "sh").out)
    return dict(word.split("=", 1) for word in words if "=" in word)


def create_local_model(url, window):
    limits = f"limits = {{ context_window = {window} }}\n"
    return keyed("local", url, "chat") + entry("qwen", local="qwen3") + limits


def test_each_id_is_mapped_to_its_claude_start_model(serve, launch, dead_url):
    alias = keyed("work", dead_url) + entry("strong", work="anthropic/claude-opus-4.8")
    serve(create_local_model(dead_url, 65536) + alias + STAGE)
    launched = launch("claude")
    assert launched.settings["modelOverrides"] == {
        "shunt-1/claude-sonnet-5-6": "claude-auto",
        "shunt-2/claude-opus-4-8": "strong",
    }
    assert not {COMPACT_WINDOW, OUTPUT_LIMIT} & launched.environment.keys()


def test_a_router_that_starts_on_another_vendor_gets_the_limits(serve, launch, dead_url):
    serve(create_local_model(dead_url, 65536) + STAGE.replace(SONNET, "qwen"))
    launched = launch("claude")
    assert "modelOverrides" not in launched.settings
    assert [launched.environment[name] for name in (COMPACT_WINDOW, OUTPUT_LIMIT)] == [
        "400000",
        "128000",
    ]


def test_a_configured_window_lowers_the_compaction_window(serve, launch):
    limits = "limits = { context_window = 200000 }\n"
    serve(STAGE + "".join(entry(model, anthropic=model) + limits for model in (OPUS, SONNET)))
    assert launch("claude").environment[COMPACT_WINDOW] == "200000"


@pytest.mark.parametrize(
    "name",
    [
        *(COMPACT_WINDOW, OUTPUT_LIMIT, "CLAUDE_CODE_MAX_CONTEXT_TOKENS", "ENABLE_TOOL_SEARCH"),
        *("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING", "ANTHROPIC_CUSTOM_MODEL_OPTION"),
    ],
)
@pytest.mark.parametrize("source", ["shell", "settings"])
def test_the_users_variable_wins(serve, launch, write_user_settings, monkeypatch, name, source):
    serve()
    assert name in read_exports()
    if source == "shell":
        monkeypatch.setenv(name, "0")
    else:
        write_user_settings({"env": {name: "0"}})
    assert name not in read_exports().keys() | launch("claude").settings["env"].keys()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"autoCompactWindow": 150_000}, None),
        ({"modelSettings": {"claude-auto": {"autoCompactWindow": 150_000}}}, None),
        ({"modelSettings": {SONNET: {"autoCompactWindow": 150_000}}}, "150000"),
        ({"modelOverrides": {f"shunt/{SONNET}": "claude-auto"}}, None),
        ({"modelSettings": [], "modelPicker": {"options": 3}, "modelOverrides": 1}, "400000"),
    ],
)
def test_the_users_compaction_window_wins(write_user_settings, settings, expected):
    write_user_settings(settings)
    assert read_exports().get(COMPACT_WINDOW) == expected


def test_values_from_an_earlier_env_are_not_the_users(serve, launch, monkeypatch, dead_url):
    serve(create_local_model(dead_url, 65536) + STAGE)
    for name, value in read_exports().items():
        monkeypatch.setenv(name, value)
    environment = launch("claude", "--model", "qwen").environment
    assert environment["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "65536"
    assert not {COMPACT_WINDOW, OUTPUT_LIMIT} & environment.keys()
    monkeypatch.setenv("ANTHROPIC_MODEL", "qwen")
    assert f"unset {OUTPUT_LIMIT}\n" in shunt("env", "--shell", "sh").out


@pytest.mark.parametrize(
    ("options", "settings", "expected"),
    [
        ([], {}, "own: 1"),
        (["--effort", "medium"], {}, f"own: 1\n{EFFORT_LINE}"),
        ([], {"modelSettings": {SONNET: {"effortLevel": "medium"}}}, f"own: 1\n{EFFORT_LINE}"),
        (["--restricted"], {"effortLevel": "medium"}, "own: 1"),
        ([], {"effortLevel": "medium\nx-other: 1"}, "own: 1"),
    ],
)
def test_a_selected_effort_is_sent_in_a_header(
    serve, launch, write_user_settings, monkeypatch, options, settings, expected
):
    serve()
    write_user_settings(settings)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "own: 1")
    assert launch("claude", *options).environment["ANTHROPIC_CUSTOM_HEADERS"] == expected


def test_a_plain_model_without_a_router_is_not_replaced_by_the_default(serve, launch, dead_url):
    serve(create_local_model(dead_url, 65536))
    refused = launch("claude")
    assert (refused.arguments, "--model qwen" in refused.err) == (None, True)
    assert launch("claude", "--model", "qwen").model == "qwen"


def test_a_config_with_only_the_vendors_ids_starts_on_the_default(serve, launch):
    serve(PRICED)
    assert "ANTHROPIC_MODEL" not in launch("claude").environment


def test_codexs_default_model_has_openais_features(serve, launch):
    serve('[[route_prefixes]]\nprefix = "gpt-"\nprovider = ["chatgpt", "openai"]\n')
    assert launch("codex").overrides["model_providers"]["shunt"]["name"] == "OpenAI"


@pytest.mark.parametrize(
    "table",
    [
        'subagents]\ntype = "passthrough"\ntarget = "qwen"',
        'experiment]\nname = "trial"\ncontrol = "qwen"',
    ],
)
def test_codex_compacts_remotely_only_if_every_model_is_openais(serve, launch, dead_url, table):
    daemon = serve()
    assert launch("codex").overrides["model_providers"]["shunt"]["name"] == "OpenAI"
    config = built_in_text().replace("# A ChatGPT login", f"[models.{table}\n# A ChatGPT login")
    assert daemon.reload(config + create_local_model(dead_url, 65536)) is None
    provider = launch("codex").overrides["model_providers"]["shunt"]
    assert (provider["name"], provider["supports_standalone_web_search"]) == ("shunt", True)


def test_the_users_codex_settings_win(serve, launch, home):
    serve()
    assert "model_context_window" in launch("codex").overrides
    (home / "codex").mkdir()
    settings = 'model_context_window = 100000\nmodel_reasoning_effort = "medium"\n'
    (home / "codex" / "config.toml").write_text(settings)
    overrides = launch("codex").overrides
    assert "model_context_window" not in overrides
    headers = overrides["model_providers"]["shunt"]["http_headers"]
    assert headers == {"x-shunt-selected-effort": "medium"}


@pytest.mark.parametrize(
    ("saved_at_launch", "text", "expected"),
    [
        (None, '{"a": "é", "model": "claude-auto"}', '{\n  "a": "é"\n}\n'),
        ("opus", '\ufeff{"model": "claude-auto[1m]"}', '{\n  "model": "opus"\n}\n'),
        ("claude-auto", '{"model": "claude-auto"}', "{}\n"),
        (None, '{"model": "opus"}', '{"model": "opus"}'),
        (None, '{"model": "claude-auto"', '{"model": "claude-auto"'),
    ],
)
def test_a_saved_router_id_is_restored(tmp_path, saved_at_launch, text, expected):
    (target := tmp_path / "dotfile").write_bytes(text.encode())
    target.chmod(0o640)
    (link := tmp_path / "settings.json").symlink_to(target)
    command = saved_model.build_restore_command(link, saved_at_launch, ["claude-auto"])
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, done.stderr, target.read_bytes().decode()) == (0, b"", expected)
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.parametrize(
    ("client", "output", "expected"),
    [
        ("claude", "2.1.300 (Claude Code)", "needs 2.1.354"),
        ("claude", "2.1.1000 (Claude Code)", "supports shunt's settings"),
        ("codex", "codex-cli 0.172.0", "needs 0.177.3"),
    ],
)
def test_doctor_compares_the_clients_version(launch, tmp_path, client, output, expected):
    (tmp_path / client).write_text(f"#!/bin/sh\necho '{output}'")
    assert expected in shunt("doctor", "--json").out
