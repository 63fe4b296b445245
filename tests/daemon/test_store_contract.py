"""Sessions, spending and forces on either store. `tests/store` has the ledger's contract."""

import pytest

from tests.support.turns import HAIKU, OPUS, PRICED, SONNET, STAGE, turn
from tests.support.upstream import Reply, Usage, in_order

ANN, BOB = ({"x-shunt-token": f"token-of-{name}"} for name in ("ann", "bob"))
TROUBLE, CALM = turn("Bash!", "Bash!"), turn("Read")


@pytest.fixture(params=["sqlite", "postgres"])
def config(request, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:token-of-ann,bob:token-of-bob")
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    store = f'[store]\nurl = "{url}"\n' if url else ""
    return f"{store}[server.auth]\n{STAGE}{PRICED}"


def test_a_pin_outlives_its_daemon_and_is_its_clients_alone(serve, config):
    first = serve(config)
    first.post(TROUBLE, headers=ANN, session="s")
    first.stop()
    second = serve()
    routes = [second.post(CALM, headers=who, session="s").route for who in (ANN, BOB)]
    assert routes == [(OPUS, "sticky"), (SONNET, "fall_open")]


def test_a_clients_spending_outlives_its_daemon(serve, config, anthropic):
    anthropic.script = in_order(Reply("a", usage=Usage(0, 1000, 0, 0)))
    first = serve(f'{config}[budget.clients.ann]\ndaily_usd = 0.01\naction = "refuse"\n')
    assert first.post(CALM, headers=ANN).status == 200
    first.stop()
    second = serve()
    assert [second.post(CALM, headers=who).status for who in (ANN, BOB)] == [429, 200]


def test_a_members_force_holds_for_that_member_until_it_is_cleared(serve, config):
    daemon = serve(config)
    for model, served in ((HAIKU, HAIKU), (None, SONNET)):
        assert daemon.post({"model": model}, "/team/force", ANN).status == 200
        assert [daemon.post(CALM, headers=who).route[0] for who in (ANN, BOB)] == [served, SONNET]
