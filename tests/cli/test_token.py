"""`shunt token`, and the daemons that take up its changes, on both stores."""

import json
import resource
import sqlite3
import stat
import threading
from collections import Counter
from contextlib import ExitStack, closing

import pytest

from shunt.config import paths
from shunt.control import client
from shunt.store.tokens import TOKEN_PREFIX
from tests.support.cli import installed, shunt
from tests.support.daemon import eventually
from tests.support.postgres import PASSWORD, query
from tests.support.process import Process
from tests.support.turns import HAIKU, SONNET, entry, keyed, turn

AUTH = "[server.auth]\n"


def shared(url):
    return f'[store]\nurl = "{url}"\n'


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    """The table that chooses it."""
    return shared(request.getfixturevalue("postgres_url")) if request.param == "postgres" else ""


@pytest.fixture
def team(upstreams):
    return AUTH + keyed("work", upstreams()) + entry("m", work=SONNET)


def add(name, *options):
    result = shunt("token", "add", name, *options)
    assert result.code == 0, result.err
    return result.out.removesuffix("\n")


def status_with(daemon, token):
    return daemon.post(turn(model="m"), headers={"x-shunt-token": token}).status


def is_admin(daemon, token):
    return daemon.post({}, "/team/status", {"x-shunt-token": token}).json["admin"]


def listed():
    return {each.pop("name"): each for each in shunt("token", "list", "--json").json["tokens"]}


def test_add_list_and_revoke_need_no_daemon(home, store, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ci:token-of-ci")
    (home / "config.toml").write_text(store + AUTH)
    ann, bob = add("ann@example.com", "--admin"), add("bob")
    assert (ann.startswith(TOKEN_PREFIX), ann.isascii(), ann.split()) == (True, True, [ann])
    assert {name: (each["admin"], each["source"]) for name, each in listed().items()} == {
        "ann@example.com": (True, "store"),
        "bob": (False, "store"),
        "ci": (False, "variable"),
    }
    shown = shunt("token", "list").out
    assert shown.splitlines()[-1].split() == ["ci", "member", "in", "$SHUNT_CLIENT_TOKENS"]
    assert not any(token in shown for token in (ann, bob, "token-of-ci"))
    for arguments, cause in [
        (("add", "bob", "--admin"), "shunt token revoke bob"),
        (("add", "ci"), "$SHUNT_CLIENT_TOKENS"),
        (("revoke", "ci"), "$SHUNT_CLIENT_TOKENS"),
        (("revoke", "bobb"), 'did you mean "bob"?'),
        (("revoke", "\udcff'; --"), "has no token"),
    ]:
        refused = shunt("token", *arguments)
        assert (refused.code, refused.out, cause in refused.err) == (1, "", True), refused.err
    assert listed()["bob"]["admin"] is False
    assert shunt("token", "revoke", "bob").code == 0
    assert list(listed()) == ["ann@example.com", "ci"]


def test_only_a_hash_is_kept_and_only_for_the_owner(home):
    result = shunt("token", "add", "ann")
    assert "no effect until the config has [server.auth]" in result.err
    assert result.out.strip()[len(TOKEN_PREFIX) :].encode() not in paths.tokens_file().read_bytes()
    assert stat.S_IMODE(paths.tokens_file().stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["", "a b", "a:b", "a,b", "é", "\x1b[2J", ".a", "a\n", "x" * 65])
def test_a_name_is_plain(name):
    result = shunt("token", "add", name)
    assert (result.code, result.out, "\x1b" in result.err) == (1, "", False)
    assert not paths.tokens_file().exists()


@pytest.mark.parametrize("arguments", [("add", "ann"), ("list",), ("revoke", "ann")])
def test_a_member_does_not_change_their_own_machine_by_mistake(monkeypatch, dead_url, arguments):
    monkeypatch.setenv("SHUNT_URL", dead_url)
    result = shunt("token", *arguments)
    assert (result.code, "$SHUNT_URL" in result.err) == (1, True)
    assert not paths.tokens_file().exists()


def test_a_store_whose_url_is_unset_is_not_taken_for_the_local_one(home, tmp_path):
    (config := tmp_path / "team.toml").write_text(shared("${SHUNT_DATABASE_URL}") + AUTH)
    result = shunt("token", "add", "ann", "--config", config)
    assert (result.code, "SHUNT_DATABASE_URL" in result.err) == (1, True)
    assert not paths.tokens_file().exists()


@pytest.mark.real
def test_a_damaged_or_newer_file_is_reported_and_left_alone(serve, team):
    token = add("ann")
    daemon = serve(team)
    with closing(sqlite3.connect(paths.tokens_file())) as file:
        file.execute("PRAGMA user_version = 99")
    assert "upgrade shunt" in shunt("token", "add", "bob").err
    paths.tokens_file().write_bytes(b"not a database" * 100)
    assert "move it away" in shunt("token", "list").err
    eventually(lambda: "move it away" in shunt("status").out.replace("\n ", ""))
    assert status_with(daemon, token) == 200


@pytest.mark.real
def test_with_no_token_at_all_status_says_how_to_add_one(serve, team, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    daemon = serve(team + "[budget.clients.ann]\ndaily_usd = 1\n[budget.clients.ci]\ndaily_usd = 1")
    assert status_with(daemon, "") == 401
    assert "`shunt token add NAME`" in shunt("status").out
    token = add("ann")
    eventually(lambda: status_with(daemon, token) == 200)
    status = shunt("status", "--json").json
    assert status["tokens_error"] is None
    assert [warning.partition(":")[0] for warning in status["config_warnings"]] == [
        "budget.clients.ci"
    ]


def test_check_does_not_miss_a_token_that_is_in_the_store(home, store, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ci:token-of-ci")
    (home / "config.toml").write_text(store + AUTH + "[budget.clients.ann]\ndaily_usd = 1")
    add("ann")
    assert shunt("check", "--strict").code == 0


def test_a_name_in_the_daemons_variable_is_known_to_another_shell(serve, team, monkeypatch):
    add("ann", "--admin")
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:token-of-ann")
    daemon = serve(team)
    monkeypatch.delenv("SHUNT_CLIENT_TOKENS")
    assert not is_admin(daemon, "token-of-ann")
    result = shunt("token", "revoke", "ann")
    assert (result.code, "still has one in $SHUNT_CLIENT_TOKENS" in result.err) == (1, True)
    assert status_with(daemon, "token-of-ann") == 200


def test_a_reload_that_turns_tokens_on_has_them_at_once(serve, team):
    ann, bob = add("ann", "--admin"), add("bob")
    daemon = serve(team.removeprefix(AUTH))
    assert daemon.reload(team) is None
    assert (is_admin(daemon, ann), is_admin(daemon, bob)) == (True, False)


@pytest.mark.parametrize("config", [AUTH, ""], ids=["with auth", "without"])
@pytest.mark.parametrize("header", ["x-api-key", "authorization"])
def test_a_revoked_token_never_passes_through_as_a_login(serve, anthropic, config, header):
    anthropic.strict = False
    token = add("ann")
    shunt("token", "revoke", "ann")
    daemon = serve(config)
    sent = {header: token if header == "x-api-key" else f"Bearer {token}"}
    daemon.post(turn(model=HAIKU), headers=sent)
    daemon.get("/v1/files", sent)
    assert anthropic.requests
    assert token not in str([seen.headers for seen in anthropic.requests])


def test_a_token_is_added_and_revoked_under_load(home, store, team, serve, tmp_path):
    (home / "config.toml").write_text(store + team)
    steady, statuses, done = add("steady"), [], threading.Event()

    def load(daemon):
        while not done.is_set():
            statuses.append(status_with(daemon, steady))

    with ExitStack() as stack:
        daemons = [serve(store + team)]
        if store:
            daemons.append(stack.enter_context(Process(store + team, tmp_path / "second")))
        for daemon in daemons * 2:
            (thread := threading.Thread(target=load, args=[daemon])).start()
            stack.callback(thread.join)
        stack.callback(done.set)
        token = add("ann")
        eventually(lambda: all(status_with(daemon, token) == 200 for daemon in daemons))
        assert shunt("token", "revoke", "ann").code == 0
        eventually(lambda: all(status_with(daemon, token) == 401 for daemon in daemons))
    assert list(Counter(statuses)) == [200]
    assert token not in daemons[0].log


@pytest.mark.real
@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_known_tokens_outlast_an_outage_and_a_restart_in_it(
    home, team, postgres, postgres_url, outage
):
    other_url = postgres.new_database()
    config = shared(postgres_url) + team
    with ExitStack() as stack:
        first = stack.enter_context(Process(config, home))
        ann, revoked = add("ann"), add("bob")
        eventually(lambda: status_with(first, revoked) == 200)
        shunt("token", "revoke", "bob")
        eventually(lambda: status_with(first, revoked) == 401)
        with getattr(postgres, outage)():
            eventually(lambda: shunt("status", "--json").json["tokens_error"], 60)
            assert (status_with(first, ann), status_with(first, revoked)) == (200, 401)
            assert first.get("/ready").status == 200
            refused = installed("token", "add", "carl")
            assert (refused.code, refused.out, PASSWORD in refused.err) == (1, "", False)
            first.__exit__()
            with Process(shared(other_url) + team, home) as on_another_database:
                assert status_with(on_another_database, ann) == 401
            second = stack.enter_context(Process(config, home))
            assert (status_with(second, ann), status_with(second, revoked)) == (200, 401)
        query(postgres_url, "DELETE FROM tokens")
        eventually(lambda: status_with(second, ann) == 401, 60)


@pytest.mark.real
def test_a_daemon_that_runs_out_of_descriptors_keeps_its_tokens(home, store, team):
    (home / "config.toml").write_text(store + team)
    token = add("ann")
    with Process(store + team, home) as daemon:
        with closing(daemon.open(None, "/health", method="GET")) as connection:
            connection.getresponse().read()
            daemon.limit(resource.RLIMIT_NOFILE, 3)

            def problem():
                secret = {"x-shunt-secret": client.find()["secret"]}
                connection.request("POST", "/_shunt/status", "{}", secret)
                return json.load(connection.getresponse())["tokens_error"]

            eventually(problem, 60)
            daemon.limit(resource.RLIMIT_NOFILE, None)
            eventually(lambda: not problem(), 60)
        assert status_with(daemon, token) == 200


def test_a_restart_does_not_lose_the_variables_tokens_by_mistake(serve, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:her-token")
    daemon = serve("[server.auth]\n")
    monkeypatch.delenv("SHUNT_CLIENT_TOKENS")
    result = shunt("restart")
    assert (result.code, "locked out" in result.err) == (1, True)
    assert daemon.get("/routes", {"x-shunt-token": "her-token"}).status == 200
