"""A name in a config that matches nothing gets a warning."""

import pytest

from tests.support.cli import shunt
from tests.support.turns import HAIKU, OPUS, STAGE, entry

TEAM = f'{STAGE}[server.auth.allow]\nCI = ["{HAIKU}"]\n[budget.clients.CI]\ndaily_usd = 1\n'
TO_ANTHROPIC = 'provider = "anthropic"\n'


def test_check_start_and_doctor_warn_of_a_client_with_no_token(home, detached, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ci:a-token,ann:another")
    (home / "config.toml").write_text(TEAM)
    results = [shunt("check"), shunt("start"), shunt("doctor")]
    monkeypatch.delenv("SHUNT_CLIENT_TOKENS")
    for result in (*results, shunt("doctor")):
        said = result.out + result.err
        assert ("server.auth.allow.CI" in said, "budget.clients.CI" in said) == (True, True)
        assert (said.count('did you mean "ci"?'), "a-token" in said) == (2, False)


@pytest.mark.parametrize("tokens", ["CI:a-token", ""])
def test_a_name_that_matches_or_cannot_be_compared_passes(home, monkeypatch, tokens):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", tokens)
    (home / "config.toml").write_text(TEAM)
    assert shunt("check", "--strict").code == 0


@pytest.mark.parametrize(
    ("tables", "path"),
    [
        (f'[[route_prefixes]]\n{TO_ANTHROPIC}prefix = "gpt-*"', "route_prefixes[0].prefix"),
        (f'[[routes]]\n{TO_ANTHROPIC}model = "gpt-*"', "routes[0].model"),
        (f'[[routes]]\n{TO_ANTHROPIC}model = "{OPUS}[1m]"', "routes[0].model"),
        (entry("m", anthropic=OPUS) + f'[[routes]]\n{TO_ANTHROPIC}model = "m"', "routes[0].model"),
        (f'[auxiliary]\nkinds = []\ntargets.probe = "{HAIKU}"', "auxiliary.targets.probe"),
        ('tool_semantics.mutate = ["mcp__fs__*"]', "models[0].router.tool_semantics"),
    ],
)
def test_other_names_that_match_nothing(home, tables, path):
    (home / "config.toml").write_text(STAGE + tables)
    assert [found["path"] for found in shunt("check", "--json").json["warnings"]] == [path]
