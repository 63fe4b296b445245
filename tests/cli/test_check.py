import pytest

from shunt.config import paths
from shunt.control import client
from tests.support.cli import shunt

WARNED = """
[[models]]
id = "auto"
router = { type = "noop" }
"""
KEYED = """
[[upstreams]]
name = "work"
base_url = "https://gateway.example/${TEAM}?key=${TEAM}"
auth = { key = "sk-written-out" }
headers = { x-team = "${TEAM}" }
[[upstreams]]
name = "spare"
provider = "openrouter"
[[upstreams]]
name = "codex"
provider = "openai"
[[models]]
id = "big"
upstream_model = { spare = "anthropic/claude-opus-4.8", work = "claude-opus-4-8" }
[server.codex_endpoint]
provider = "codex"
"""
BROKEN = '''\
[[models]]
id = "claude-a"
display_name = """
[[models]]
"""

[[models]]
id = "claude-100%"
[models.router]
type = "random"
targets = [
  "claude-opus-5-6",
]
sed = 1
[[models]]
display_name = "No id"
'''


def configured(text):
    paths.default_config().write_text(text)


def test_json_of_the_built_in_config():
    document = shunt("check", "--json").json
    assert (document["ok"], document["errors"], document["warnings"]) == (True, [], [])
    router, for_codex = document["routers"]
    assert for_codex["targets"] == ["gpt-6-luna", "gpt-6.2-sol", "gpt-6.3-astra"]
    assert router["targets"] == ["claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"]
    assert router["tiers"][3] == {"name": "deep", "target": "claude-opus-5-6", "effort": "xhigh"}
    assert (router["capable_target"], router["efficient_target"], router["default_tier"]) == (
        "claude-opus-5-6",
        "claude-sonnet-5-6",
        "efficient",
    )


def test_a_warning_fails_only_a_strict_check():
    configured(WARNED)
    result = shunt("check")
    assert result.code == 0
    assert result.err.startswith("warning: models[0].id")
    assert result.out.endswith(f"OK: {paths.default_config()}, 1 warning\n")
    strict = shunt("check", "--strict", "--json")
    assert (strict.code, strict.json["ok"], strict.err) == (1, False, "")


def test_errors_come_all_at_once():
    configured(BROKEN)
    result = shunt("check", "--json")
    assert result.code == 1
    assert [e["path"] for e in result.json["errors"]] == ["models[1].router.sed", "models[2].id"]
    assert shunt("check").err.endswith(f"Failed: {paths.default_config()}, 2 errors\n")


def test_chains_and_hosts_are_shown_and_no_secret(monkeypatch):
    monkeypatch.setenv("TEAM", "sk-from-a-variable")
    configured(KEYED)
    result = shunt("check", "--strict")
    assert result.code == 0
    text = " ".join(result.out.split())
    assert "big -> work as claude-opus-4-8 ($5/$25) or spare as anthropic/claude-opus-4.8" in text
    for host in ("gateway.example", "openrouter.ai", "api.openai.com"):
        assert host in text.partition("Prompts go to")[2]
    assert "note: upstreams[1].auth.env" in result.err
    assert "sk-" not in str((result, shunt("check", "--json"), shunt("routes")))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_github_annotations_name_the_line(tmp_path, monkeypatch, newline):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    (tmp_path / "a,b.toml").write_text(BROKEN, newline=newline)
    result = shunt("check", "a,b.toml", "--format", "github")
    first, second, _ = result.out.splitlines()
    assert result.code == 1
    assert first.startswith("::error file=a%2Cb.toml,line=14::models[1].router.sed: ")
    assert "claude-100%25" in first
    assert second.startswith("::error file=a%2Cb.toml,line=15::models[2].id: ")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("\n\nbind 3", "line=3::TOML syntax"), (WARNED, "line=3::"), ('\n"a\\nb" = 1', "2::a%0Ab")],
)
def test_github_annotations_of_other_kinds(text, expected):
    configured(text)
    assert expected in shunt("check", "--format", "github").out.splitlines()[0]


def test_a_missing_file_is_named(tmp_path):
    result = shunt("check", tmp_path / "none.toml")
    assert result.code == 1
    assert "No such file" in result.err
    assert "none.toml" in result.err


def test_routes_prefers_the_daemons_tables(monkeypatch):
    running = shunt("routes", "--json").json
    configured(WARNED)
    assert "Router auto" in shunt("routes").out
    monkeypatch.setattr(client, "call", {"routes": running}.get)
    assert "Router claude-auto" in shunt("routes").out


def test_routes_of_a_bad_file():
    configured(BROKEN)
    result = shunt("routes")
    assert result.code == 1
    assert "models[2].id" in result.err
