"""The keys and cookies that let a client into the dashboard."""

import time

import pytest

from shunt.config_loader import load
from shunt.daemon.dashboard_auth import COOKIE_SECONDS, KEY_SECONDS
from shunt.daemon.member_auth import ONCE_SECONDS, MemberAuth
from shunt.daemon.tokens import ClientTokens
from shunt.store.stores import Store


def daemon_with(tokens):
    """The part of a daemon that checks them."""
    config = load(None, text="[server.auth]", environment={"SHUNT_CLIENT_TOKENS": tokens})
    return MemberAuth(ClientTokens(Store(), config.table), Store())


@pytest.fixture
def clock(monkeypatch):
    now = [time.time()]
    monkeypatch.setattr("time.time", lambda: now[0])
    return now


async def test_any_daemon_accepts_them_while_the_token_lasts(clock):
    first, second = daemon_with("ann:token"), daemon_with("ann:token,bob:other")
    key = first.new_key("ann", once=False, secure=True)
    cookie, *attributes = (await second.redeem(key)).split("; ")
    assert {"Secure", "HttpOnly", "SameSite=Strict", "Path=/ui"} <= set(attributes)
    assert "Secure" not in await first.redeem(first.new_key("ann", once=False, secure=False))
    assert first.viewer(f"other=1; {cookie}").scope == "ann"
    for later in (daemon_with("ann:replaced"), daemon_with("bob:token")):
        assert (later.viewer(cookie), await later.redeem(key)) == (None, None)
    clock[0] += KEY_SECONDS + 1
    assert (await first.redeem(key), bool(first.viewer(cookie))) == (None, True)
    clock[0] += COOKIE_SECONDS
    assert not first.viewer(cookie)


async def test_a_key_for_a_command_line_works_once_and_briefly(clock):
    auth = daemon_with("ann:token")
    used, unused = (auth.new_key("ann", once=True, secure=False) for _ in range(2))
    assert [bool(await auth.redeem(used)) for _ in range(2)] == [True, False]
    clock[0] += ONCE_SECONDS + 1
    assert not await auth.redeem(unused)


async def test_nothing_else_passes_for_one():
    auth = daemon_with("ann:token")
    key = auth.new_key("ann", once=False, secure=True)
    name, _, value = (await auth.redeem(key)).partition(";")[0].partition("=")
    assert (await auth.redeem(value), auth.viewer(f"{name}={key}")) == (None, None)
    changed = [
        key[:at] + ("1" if key[at] != "1" else "0") + key[at + 1 :] for at in range(len(key))
    ]
    odd = ["", "....", "ff.1.1..", "é.\ud800.1..", f"61.{'9' * 5000}.1..", key[:-64]]
    assert [each for each in changed + odd if await auth.redeem(each)] == []
