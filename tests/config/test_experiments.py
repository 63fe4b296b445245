import pytest

from shunt.config import paths
from shunt.config.truncation import truncation_risk
from shunt.config_loader import load
from shunt.routing.experiments import assign
from shunt.wire.ids import hashed
from tests.support.cli import shunt
from tests.support.experiments import experiment
from tests.support.turns import OPUS, STAGE, entry

OTHER = STAGE.replace("claude-auto", "claude-other")
OPENAI = '[[upstreams]]\nname = "oa"\nprovider = "openai"\n'
ALLOW = '[server.auth.allow]\nci = ["claude-auto"]\n'


def loaded(text):
    paths.default_config().write_text(text)
    return load(paths.default_config())


@pytest.mark.parametrize(
    ("text", "level", "said"),
    [
        (experiment("claude-auto"), "error", "is this entry's own id"),
        (experiment("claude-other") + OTHER + experiment(name="b"), "error", "of its own"),
        (experiment() + OTHER + experiment(), "error", 'also the experiment of "claude-other"'),
        (experiment(share=1.5), "error", "out of range"),
        (experiment(f"{OPUS}[1m]"), "error", "remove [1m]"),
        (experiment(name="n" * 101), "error", "at most 100"),
        ('[models.experiment]\nname = "a"\n', "error", "add `control = ...`"),
        (experiment("mystery") + "[budget]\ndaily_usd = 1", "error", 'cannot count "mystery"'),
        (experiment("gpt") + entry("gpt", oa="gpt-5") + OPENAI, "unset", "OPENAI_API_KEY"),
        (experiment(share=0), "warning", "puts no session"),
        (experiment(share=1), "warning", "puts every session"),
        (experiment("claude-opsu-5-6"), "warning", "did you mean"),
        (experiment("claude-haiku-4-5"), "warning", "takes 200,000 tokens"),
        (experiment() + "[ledger]\nenabled = false", "warning", "nothing is recorded"),
        (experiment() + ALLOW, "warning", f'add "{OPUS}" to server.auth.allow.ci'),
        (
            experiment("gpt") + entry("gpt", oa="gpt-5") + OPENAI + 'auth = "passthrough"',
            "warning",
            "to another vendor",
        ),
    ],
)
def test_each_mistake_is_named(text, level, said):
    messages = [problem.message for problem in loaded(STAGE + text).at(level)]
    assert sum(said in message for message in messages) == 1, messages


def test_check_shows_the_experiment_and_its_controls_route():
    control = "claude-opus-4-8"
    assert not loaded(f'{STAGE}[models.experiment]\nname = "a"\ncontrol = "{control}"').problems
    document = shunt("check", "--json").json
    assert document["experiments"] == [
        {"id": "claude-auto", "name": "a", "control": control, "share": 0.2}
    ]
    assert control in [route["id"] for route in document["routes"]]
    assert f"control {control}, 20% of sessions" in " ".join(shunt("routes").out.split())


def test_a_file_cut_before_the_controls_router_may_be_half_written():
    start = STAGE + experiment("claude-other")
    assert 'control of "claude-auto"' in truncation_risk(loaded(start + OTHER), loaded(start))


def test_the_share_is_kept_and_each_name_draws_afresh():
    def controls(**settings):
        table = loaded(STAGE + experiment(**settings)).table
        return {n for n in range(2000) if assign(table, "claude-auto", hashed(str(n))).is_control}

    fifth = controls(share=0.2)
    assert 350 < len(fifth) < 450
    assert fifth < controls(share=0.5)
    assert 50 < len(fifth & controls(share=0.2, name="another")) < 110
