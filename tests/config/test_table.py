"""What a valid config resolves to."""

import pytest

from shunt.config import paths
from shunt.config.upstreams import parse_endpoint

ROUTES = """
upstreams = [{ name = "a", provider = "ollama", effort = "low" }, { name = "b", provider = "vllm" }]
models = [{ id = "m-entry", upstream_model = { b = "on-b", a = "on-a" } }]
routes = [
  { model = "m-entry", provider = "b" },
  { model = "m-exact", provider = "a", upstream_model = "renamed", effort = "high" },
]
route_prefixes = [{ prefix = "m-", provider = "b" }, { prefix = "m-e", provider = "a" }]
"""


@pytest.mark.parametrize(
    ("model", "chain"),
    [
        ("m-entry[1m]", [("a", "on-a", "low"), ("b", "on-b", None)]),
        ("m-exact", [("a", "renamed", "high")]),
        ("m-else", [("a", "m-else", "low")]),
        ("m-other", [("b", "m-other", None)]),
        ("other", [("anthropic", "other", None)]),
    ],
)
def test_the_order_of_resolution(loaded, model, chain):
    steps = loaded(ROUTES).table.resolve(model).chain
    assert [(step.upstream.name, step.model, step.effort) for step in steps] == chain


@pytest.mark.parametrize(
    ("given", "kind", "expected"),
    [
        ("https://h.example", "anthropic", (True, 443, "/v1/messages")),
        ("https://h.example/anthropic/v1/", "anthropic", (True, 443, "/anthropic/v1/messages")),
        ("h.example/v1/messages", "anthropic", (True, 443, "/v1/messages")),
        ("localhost:11434", "chat", (False, 11434, "/v1/chat/completions")),
        (
            "https://h.example/v1beta/openai/",
            "chat",
            (True, 443, "/v1beta/openai/chat/completions"),
        ),
        ("http://[::1]/api/chat/completions", "responses", (False, 80, "/api/responses")),
    ],
)
def test_a_base_url_in_any_form(given, kind, expected):
    origin, path, _ = parse_endpoint(given, kind)
    assert (origin.tls, origin.port, path) == expected


def test_secrets_come_from_variables_and_files_and_stay_out_of_reprs(loaded, tmp_path):
    (tmp_path / "key").write_text("\ufeffsk-file\r\n")
    text = """upstreams = [
      { name = "a", provider = "openai", auth.key = "${file:key}", headers.X-Team = "t-${ONE}" },
      { name = "b", provider = "openai", auth.env = ["ONE", "TWO"] },
    ]"""
    table = loaded(text, ONE="sk-1", TWO="sk-2").table
    assert table.upstreams["a"].keys == ("sk-file",)
    assert table.upstreams["a"].headers == ((b"x-team", b"t-sk-1"),)
    assert table.upstreams["b"].keys == ("sk-1", "sk-2")
    assert "sk-" not in repr(table)


def test_the_callers_credential_goes_to_another_host_only_when_asked(loaded):
    table = loaded('upstreams = [{ name = "a", base_url = "https://other.example" }]').table
    assert [upstream.auth for upstream in table.upstreams.values()] == ["none", "passthrough"]


def test_only_shunts_own_variable_moves_anthropic(loaded):
    def host(**environment):
        return loaded("", **environment).table.upstreams["anthropic"].origin.host

    assert host(ANTHROPIC_BASE_URL="https://x.example") == "api.anthropic.com"
    assert host(SHUNT_ANTHROPIC_BASE_URL="https://x.example") == "x.example"


def test_the_flag_beats_the_variable_which_beats_the_file(loaded):
    text = '[server]\nbind = "127.0.0.1:1"\ntimeouts.upstream_idle_ms = 5'
    variables = {"SHUNT_SERVER__BIND": "[::1]:2", "SHUNT_SERVER__TIMEOUTS__UPSTREAM_TTFB_MS": "7"}
    server = loaded(text, **variables).table.server
    assert server.address == ("::1", 2)
    assert (server.timeouts.upstream_ttfb_ms, server.timeouts.upstream_idle_ms) == (7, 5)
    assert loaded(text, "127.0.0.1:3", **variables).table.server.address == ("127.0.0.1", 3)


@pytest.mark.parametrize("key", ["BIND", "ALLOWED_HOSTS", "LIMITS", "BIDN"])
def test_a_bad_override_names_the_variables(loaded, key):
    (problem,) = loaded("", **{f"SHUNT_SERVER__{key}": "?"}).problems
    assert "SHUNT_SERVER__" in problem.message


def test_which_file_is_read(tmp_path, monkeypatch):
    assert paths.chosen_config(None) is None
    paths.default_config().touch()
    assert paths.chosen_config(None) == paths.default_config()
    monkeypatch.setenv("SHUNT_CONFIG", str(tmp_path / "variable"))
    assert paths.chosen_config(None) == tmp_path / "variable"
    assert paths.chosen_config(tmp_path / "flag") == tmp_path / "flag"
