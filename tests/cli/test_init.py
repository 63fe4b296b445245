import pytest

from shunt.config import paths
from shunt.config.document import built_in_text
from shunt.config.presets import PRESETS
from shunt.config_loader import load
from tests.support.cli import shunt


def test_without_a_preset_it_writes_the_built_in_config():
    assert shunt("init").out == f"Wrote {paths.default_config()}\n"
    assert paths.default_config().read_text() == built_in_text()
    assert shunt("check", "--strict").code == 0


@pytest.mark.parametrize("name", [name for name in PRESETS if name != "chatgpt"])
def test_each_preset_gives_a_ladder_that_passes_a_strict_check(name):
    assert shunt("init", "--preset", name).code == 0
    assert shunt("check", "--strict").code == 0
    table = load(paths.default_config()).table
    router = table.entries["claude-auto"].router
    assert router.fallback
    assert router.start_tier == router.ordered_tiers()[0]
    assert router.ceiling_tier == ("opus", "claude-opus-5-6", "medium")
    efficient = table.resolve(router.start_tier.target)
    (step,) = efficient.chain
    assert (step.upstream.provider, step.model) == (name, PRESETS[name].model)
    assert (efficient.price(1.8e9).blended == 0) == step.upstream.is_local
    assert table.resolve(table.auxiliary.target_for("classifier", router)).chain[0].is_claude


@pytest.mark.parametrize("preset", [(), ("--preset", "ollama")], ids=["alone", "with a preset"])
@pytest.mark.parametrize(
    ("profile", "tiers", "cheap"),
    [
        ("balanced", "haiku sonnet opus deep", "sonnet"),
        ("thrifty", "haiku sonnet opus", "haiku"),
        ("effort", "low high", "low"),
        ("stage", "efficient capable", "efficient"),
    ],
)
def test_each_profile_says_when_to_choose_it(profile, tiers, cheap, preset):
    assert shunt("init", "--profile", profile, *preset).code == 0
    assert shunt("check", "--strict").code == 0
    assert f'# Profile "{profile}": ' in paths.default_config().read_text()
    router = load(paths.default_config()).table.entries["claude-auto"].router
    if preset:
        assert router.cheap_tier.target == router.ordered_tiers()[0].target == "local"
    else:
        assert [tier.name for tier in router.ordered_tiers()] == tiers.split()
        assert router.cheap_tier.name == cheap


def test_only_force_replaces_a_file():
    paths.default_config().write_text("# mine")
    result = shunt("init")
    assert result.code == 1
    assert "--force" in result.err
    assert paths.default_config().read_text() == "# mine"
    assert shunt("init", "--force").code == 0
    assert paths.default_config().read_text() == built_in_text()


def test_the_flag_beats_the_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("SHUNT_CONFIG", str(tmp_path / "new" / "variable.toml"))
    shunt("init", "--config", tmp_path / "flag.toml")
    assert not (tmp_path / "new").exists()
    shunt("init")
    assert {file.name for file in tmp_path.rglob("*.toml")} == {"flag.toml", "variable.toml"}


@pytest.mark.parametrize(("flag", "meant"), [("--preset", "ollama"), ("--profile", "thrifty")])
def test_an_unknown_name_is_wrong_usage(flag, meant):
    result = shunt("init", flag, meant[:-1])
    assert result.code == 2
    assert f'did you mean "{meant}"' in result.err
    assert not paths.default_config().exists()


@pytest.mark.parametrize("name", [name for name in PRESETS if name != "chatgpt"])
def test_an_overflow_follows_the_login_under_a_cap(name):
    assert shunt("init", "--overflow", name).code == 0
    assert shunt("check", "--strict").code == 0
    table = load(paths.default_config()).table
    assert (table.budget.daily_usd, table.budget.action, table.budget.count) == (
        10,
        "refuse",
        "paid",
    )
    for router in table.routers:
        for route in table.main_routes(router.id):
            *logins, spare = route.chain
            assert {step.upstream.auth for step in logins} == {"passthrough"}
            assert spare.upstream.provider == name
            assert (spare.model == route.id) or name != logins[0].upstream.name
            assert (route.price(1.8e9, spare).blended == 0) == spare.upstream.is_local


@pytest.mark.parametrize("options", [("--profile", "stage"), ("--preset", "ollama")])
def test_an_overflow_goes_with_any_other_option(options):
    assert shunt("init", "--overflow", "deepseek", *options).code == 0
    assert shunt("check", "--strict").code == 0
    opus = load(paths.default_config()).table.resolve("claude-opus-5-6")
    assert [step.upstream.name for step in opus.chain] == ["anthropic", "overflow"]


@pytest.mark.parametrize("name", ["chatgpt", "olama"])
def test_an_overflow_must_be_a_preset_that_needs_no_login(name):
    result = shunt("init", "--overflow", name)
    assert (result.code, paths.default_config().exists()) == (2, False)
    assert "--overflow" in result.err
