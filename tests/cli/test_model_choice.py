"""Which model the launchers choose, and what they set up for it."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from shunt.config.document import built_in_text
from shunt.config.presets import PRESETS, PROFILES
from shunt.config.starter import starter_text
from shunt.config_loader import load
from shunt.control import claude_settings
from tests.support.cli import shunt
from tests.support.turns import STAGE, entry, keyed

SESSION = "0a1b2c3d-0000-4000-8000-000000000000"
LOCAL = """
[[models]]
id = "claude-local"
router = { type = "random", targets = ["small"] }
"""
LIMITS = "limits = { context_window = 32768 }\nprice = { input = 0, output = 0 }\n"


@pytest.fixture
def config(dead_url):
    def text(**projects):
        tables = (
            f'[[projects]]\npath = "{p}"\nmodel = {json.dumps(m)}\n' for p, m in projects.items()
        )
        local = LOCAL + keyed("own", dead_url) + entry("small", own="small") + LIMITS
        return built_in_text().partition("[auxiliary")[0] + local + "".join(tables)

    return text


def write(path, *lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(x if isinstance(x, str) else json.dumps(x) for x in lines))


def test_claudes_order_of_precedence(serve, launch, config, home, monkeypatch):
    daemon = serve(config())
    assert "using claude-auto, the first router" in launch("claude").err
    daemon.reload(config(**{"~": "claude-auto", "~/work": "claude-local"}))
    local = launch("claude")
    assert "using claude-local, from [[projects]] for ~/work" in local.err
    assert local.environment["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "32768"
    assert local.environment["ANTHROPIC_AUTH_TOKEN"] == "shunt-placeholder"
    assert "ANTHROPIC_MODEL=claude-local" in shunt("env", "--shell", "sh").out
    for ignored in ("opus", "codex-auto", "*", 7):
        write(".claude/settings.json", {"model": ignored})
        assert launch("claude").model == "claude-local"
    write(".claude/settings.json", {"model": "claude-auto"})
    assert "claude-auto, from .claude/settings.json, over [[projects]]" in launch("claude").err
    monkeypatch.setenv("ANTHROPIC_MODEL", "small")
    assert "using small, from $ANTHROPIC_MODEL" in launch("claude").err
    replies = [
        {"type": "assistant", "message": {"model": m}} for m in ("claude-local", "<synthetic>")
    ]
    folder = "".join(char if char.isalnum() else "-" for char in str(Path.cwd()))
    write(home / f"claude/projects/{folder}/{SESSION}.jsonl", *replies, {"customTitle": "Old"}, "{")
    for words in (["-c"], ["--resume", SESSION], ["-r", "old"], [f"--resume={SESSION}"]):
        assert "using claude-local, as in the resumed session" in launch("claude", *words).err
    picking = launch("claude", "--resume", "-p")
    assert (picking.model, "give its id" in picking.err) == ("small", True)
    flagged = launch("claude", "-c", "--model", "opus")
    assert (flagged.model, "ANTHROPIC_AUTH_TOKEN" in flagged.environment) == ("opus", False)
    assert launch("claude", "hello", "--", "--model", "opus").model == "small"


def test_codexs_order_of_precedence(serve, launch, config, home, tmp_path):
    serve(config(**{"~/work": ["claude-auto", "claude-local"]}))
    local = launch("codex")
    assert (local.model, local.overrides["model_context_window"]) == ("claude-local", 32768)
    assert "requires_openai_auth" not in local.overrides["model_providers"]["shunt"]
    outside = launch("codex", "-C", tmp_path)
    assert outside.model == "codex-auto"
    assert outside.overrides["model_providers"]["shunt"]["requires_openai_auth"]
    write("../.git", "")
    write("../.codex/config.toml", 'model = "gpt-6-luna"')
    assert "using gpt-6-luna, from ../.codex/config.toml" in launch("codex").err
    meta = {"id": "a", "model_provider": "shunt", "source": "cli", "cwd": str(Path.cwd())}
    context = {"type": "turn_context", "payload": {"model": "codex-auto"}}
    write(home / "codex/sessions/rollout-a.jsonl", {"payload": meta}, context)
    for words in (["resume", "a"], ["fork", "a"], ["exec", "resume", "--last"]):
        assert "using codex-auto, as in the resumed session" in launch("codex", *words).err
    assert launch("codex", "resume", "a", "-m", "gpt-5.5").model == "gpt-5.5"
    refused = launch("codex", "-m", "claude-auto")
    assert (refused.arguments, "cannot serve Codex" in refused.err) == (None, True)


def test_a_project_is_found_through_symlinks(serve, launch, config, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to("work")
    (tmp_path / "workshop").mkdir()
    (tmp_path / "work" / "out").symlink_to("../workshop")
    serve(config(**{"~/link/": "claude-local"}))
    assert launch("claude").model == "claude-local"
    monkeypatch.chdir(tmp_path / "workshop")
    assert launch("claude").model == "claude-auto"
    monkeypatch.setenv("PWD", str(tmp_path / "work" / "out"))
    assert launch("claude").model == "claude-local"


def test_a_project_with_no_model_for_the_client_stops_it(serve, launch, config):
    serve(config(**{"~/work": "claude-auto"}))
    refused = launch("codex")
    assert (refused.arguments, "list a model for each client" in refused.err) == (None, True)


def test_what_env_has_set_does_not_outrank_a_project(serve, launch, config, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", serve(config(**{"~/work": "claude-local"})).url)
    for name in ("ANTHROPIC_MODEL", "ANTHROPIC_CUSTOM_MODEL_OPTION"):
        monkeypatch.setenv(name, "claude-auto")
    assert launch("claude").model == "claude-local"


def test_a_remote_daemons_projects_stay_its_own(serve, launch, config, tmp_path, monkeypatch):
    daemon = serve(config(**{"~/work": "small"}))
    assert b"work" not in daemon.get("/routes").body
    monkeypatch.setenv("SHUNT_URL", daemon.url)
    write(tmp_path / "mine/config.toml", "")
    monkeypatch.setenv("SHUNT_CONFIG", str(tmp_path / "mine/config.toml"))
    assert launch("claude").model == "claude-auto"
    write(tmp_path / "mine/config.toml", '[[projects]]\npath = "~/work"\nmodel = "claude-local"')
    assert (launch("claude").model, shunt("check").code) == ("claude-local", 0)
    write(tmp_path / "mine/config.toml", '[[projects]]\npath = "~/work"\nmodel = "gone"')
    assert "has no such id" in launch("claude").err
    write(tmp_path / "mine/config.toml", "[[projects]")
    assert "not valid TOML" in launch("claude").err


def test_another_config_than_the_daemons_is_named(serve, launch, home, tmp_path, monkeypatch):
    serve(STAGE)
    monkeypatch.setenv("SHUNT_CONFIG", str(home / "config.toml"))
    assert "warning" not in launch("claude").err
    monkeypatch.setenv("SHUNT_CONFIG", str(tmp_path / "other.toml"))
    assert f"other.toml, but the daemon runs on {home}" in launch("claude").err


@pytest.mark.parametrize(
    ("projects", "said"),
    [
        ({"work": "small"}, "must start with / or ~/"),
        ({"~/work": "claude-locl"}, 'did you mean "claude-local"'),
        ({"~/work": []}, "must not be empty"),
        ({"~/work": "small", "~/work/": "small"}, "same folder"),
        ({"~/w*": "small"}, "is not a folder"),
        ({"/\\u0000": "small"}, "control character"),
    ],
)
def test_a_wrong_project_is_explained(launch, config, home, projects, said):
    write(home / "config.toml", config(**projects))
    checked = shunt("check", "--strict", "--json")
    assert (checked.code, said in str(checked.json)) == (1, True)


def test_housekeeping_that_leaves_a_projects_hosts_gets_a_warning(launch, config):
    text = config(**{"~/work": "claude-local"})
    assert load(None, text=text).problems == []
    text += '[auxiliary]\ntarget = "claude-haiku-5-5"'
    [problem] = load(None, text=text, environment={}).problems
    assert "gets none of its other prompts" in problem.message


def test_a_file_that_has_lost_its_project_is_not_reloaded(serve, launch, config):
    daemon = serve(config(**{"~/work": "claude-local"}))
    assert "lacks projects" in daemon.reload(config())
    started = launch("claude")
    assert (started.model, "has not taken up" in started.err) == ("claude-local", True)


def test_the_tables_for_codex_can_be_removed(serve):
    before, _, rest = built_in_text().partition("# The same for Codex")
    assert serve(built_in_text()).reload(before + rest[rest.index("[auxiliary") :]) is None


def test_a_router_that_needs_two_vendors_logins_is_an_error():
    text = STAGE + entry("claude-sonnet-5-6", openai="gpt-5.5")
    [problem] = load(None, text=text).at("error")
    assert 'provider = "openai"' in problem.message


def test_every_starter_gives_codex_its_own_router(serve, launch, monkeypatch, dead_url):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    for text in [*(starter_text(None, p) for p in PROFILES), *map(starter_text, PRESETS)]:
        loaded = load(None, text=text)
        assert loaded.at("error", "warning") == []
        assert all(route.is_built_in_for_codex for route in loaded.table.main_routes("codex-auto"))
    serve(starter_text("anthropic").replace("https://api.anthropic.com", dead_url))
    assert launch("codex").model == "codex-auto"


def test_a_key_for_another_gateway_stops_codex(serve, launch, home, monkeypatch):
    serve()
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1?key=secret")
    refused = launch("codex")
    assert (refused.arguments, "secret" in refused.err) == (None, False)
    assert 'base_url = "https://gateway.example/v1"' in refused.err
    monkeypatch.setenv("OPENAI_BASE_URL", "https://api.openai.com/v1")
    write(home / "codex/config.toml", 'model = "codex-auto"')
    assert "fails without shunt" in launch("codex").err


def test_an_upstream_for_one_client_is_no_gateway_for_the_other(
    serve, launch, anthropic, openai, monkeypatch
):
    serve()
    urls = {"claude": anthropic.url, "codex": openai.url}
    for name, variable in (("claude", "ANTHROPIC_BASE_URL"), ("codex", "OPENAI_BASE_URL")):
        for owner, url in urls.items():
            monkeypatch.setenv(variable, url)
            assert ("meant for that gateway" in launch(name).err) == (owner != name)


def test_a_resumed_session_keeps_an_id_that_only_the_config_has(serve, launch, config, home):
    serve(config() + entry("claude-private", own="small") + LIMITS)
    for last, chosen in (("claude-private", "claude-private"), ("claude-opus-5-6", "claude-auto")):
        reply = {"type": "assistant", "message": {"model": last}}
        write(home / f"claude/projects/a/{SESSION}.jsonl", reply)
        assert launch("claude", "--resume", SESSION).model == chosen


def test_settings_that_are_no_file_are_not_read(serve, launch):
    serve()
    Path(".claude").mkdir()
    os.mkfifo(".claude/settings.json")
    assert launch("claude").model == "claude-auto"


def test_the_status_line_is_shunts_unless_the_user_has_one(serve, launch, home, monkeypatch):
    serve()
    command = launch("claude").settings["statusLine"]["command"]
    write("shunt/__init__.py", "raise SystemExit(9)")
    shown = subprocess.run(command, shell=True, input="{}", capture_output=True, text=True)
    assert (shown.returncode, bool(shown.stdout)) == (0, True)
    own = {"statusLine": {"type": "command", "command": "mine"}}
    assert (
        launch("claude", "--settings", json.dumps(own)).settings["statusLine"] == own["statusLine"]
    )
    monkeypatch.setattr(claude_settings, "MANAGED_DIRECTORIES", [home])
    layers = ("claude/settings.json", "managed-settings.json")
    for path in (*(home / name for name in layers), Path(".claude/settings.local.json")):
        write(path, own)
        assert "statusLine" not in launch("claude").settings
        path.unlink()
