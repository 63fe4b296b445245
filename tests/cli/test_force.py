"""The names that `shunt force` and the force header take."""

import pytest

from shunt.control import client
from shunt.failure import UnknownAction
from shunt.wire.ids import hashed
from tests.support.cli import shunt
from tests.support.turns import HAIKU, OPUS, SONNET, STAGE, entry, keyed, turn

HEADER = "x-shunt-force-model"
OLDER = "claude-opus-4-8"


def forced():
    return client.call("status")["forced"]


def test_a_family_means_the_configs_model_or_else_the_newest(serve, anthropic):
    daemon = serve(STAGE.replace(OPUS, OLDER) + entry(OPUS, anthropic=OPUS))
    for name, model in (("opus", OLDER), ("Sonnet[1m]", SONNET), ("claude-haiku", HAIKU)):
        assert daemon.post(turn(), headers={HEADER: name}).route == (model, "forced")
        assert f"go to {model}" in shunt("force", name).out
        daemon.post(turn())
        assert [seen.model for seen in anthropic.requests[-2:]] == [model, model]


def test_a_family_with_two_targets_or_no_upstream_is_refused(serve, anthropic):
    server = '[server]\ndefault_provider = "own"\n' + keyed("own", anthropic, "chat")
    serve(server + STAGE.replace(SONNET, OLDER))
    assert f"{OPUS} or {OLDER}" in shunt("force", "opus").err
    assert "no model of that family" in shunt("force", "haiku").err
    assert forced()["all"] is None


def test_a_typo_is_refused_with_the_nearest_name(serve, anthropic, upstreams):
    daemon = serve(STAGE + keyed("own", upstreams(), "chat") + entry("qwen3-coder", own="q"))
    typos = {"opsu": "opus", "claude-opsu-5-6": OPUS, "opus-5-6": "opus", "qwen3-codr": "qwen3-"}
    for typo, meant in typos.items():
        result, reply = shunt("force", typo), daemon.post(turn(), headers={HEADER: typo})
        assert (result.code, reply.status) == (1, 400), typo
        assert meant in result.err.partition("did you mean")[2]
    assert shunt("force", "no-such-model").code == 1
    assert (forced()["all"], anthropic.requests) == (None, [])


@pytest.mark.parametrize(
    ("tables", "model"),
    [
        ("", OLDER),
        ("", "claude-opus-7-1"),
        ("", "claude-3-5-haiku-20241022"),
        ("", "claude-ballad-6"),
        ('[[route_prefixes]]\nprefix = "llama"\nprovider = "own"', "llama3"),
        ('[server]\ndefault_provider = "own"', "anything"),
        ('[[upstreams]]\nname = "anthropic"\nbase_url = "URL"', "a-gateways-own"),
    ],
)
def test_a_full_id_that_the_config_does_not_name_still_works(serve, anthropic, tables, model):
    anthropic.strict = False
    daemon = serve(tables.replace("URL", anthropic.url) + keyed("own", anthropic) + STAGE)
    assert daemon.post(turn(), headers={HEADER: model}).route == (model, "forced")
    assert shunt("force", model).code == 0
    assert daemon.post(turn()).route == (model, "forced")


def test_a_session_that_shunt_has_not_seen_is_refused(serve):
    serve(STAGE).post(turn(), session="s")
    for words in ([OPUS, "--session", "zzz"], ["--clear", "--session", "0000"]):
        result = shunt("force", *words)
        assert (result.code, "no session" in result.err) == (1, True)
    assert shunt("force", OPUS, "--session", "").code == 2
    assert forced() == {"all": None, "sessions": {}}


def test_a_session_that_only_the_ledger_has_can_be_forced_and_cleared(serve):
    first = serve(STAGE)
    first.post(turn(), session="s")
    first.stop()
    daemon = serve(STAGE)
    assert shunt("force", OPUS, "--session", hashed("s")[:6]).code == 0
    assert daemon.post(turn(), session="s").route == (OPUS, "forced")
    assert shunt("force", "--clear", "--session", "s").code == 0
    assert forced()["sessions"] == {}


def test_clearing_one_session_says_that_a_force_of_all_still_holds(serve):
    daemon = serve(STAGE)
    daemon.post(turn(), session="s")
    shunt("force", OPUS)
    shunt("force", HAIKU, "--session", "s")
    assert f"to {OPUS}, still holds" in shunt("force", "--clear", "--session", "s").err
    assert daemon.post(turn(), session="s").route == (OPUS, "forced")
    assert shunt("force", "--clear").err == ""


def test_commands_cope_with_a_daemon_that_lacks_the_newer_actions(serve, home, monkeypatch):
    def older(action, *arguments, call=client.call, **options):
        if action in ("resolve", "config", "truncation"):
            raise UnknownAction
        return call(action, *arguments, **options)

    daemon = serve(STAGE)
    monkeypatch.setattr(client, "call", older)
    assert f"go to {OPUS}" in shunt("force", "opus").out
    assert "did you mean" in shunt("force", "opsu").err
    assert shunt("doctor").code == 0
    assert daemon.reload("", force=False)
    assert "has no settings" in shunt("restart").err
