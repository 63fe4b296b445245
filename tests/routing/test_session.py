import json

import msgspec
import pytest
from msgspec.structs import replace

from shunt.routing import transitions
from shunt.routing.core import RoutingCore
from shunt.routing.session import (
    BLANK,
    MAX_SESSIONS,
    SHARED_KEY,
    STATE_VERSION,
    SessionStore,
    decode_state,
    encode_state,
)
from shunt.store.sessions import SessionFile
from shunt.wire.errors import ApiError
from tests.routing.driver import CAPABLE, EFFICIENT, START, TROUBLE, config, table_of

PINNED, FRESH = (CAPABLE, "sticky"), (EFFICIENT, "no_signal")


def test_sessions_and_subagents_have_pins_of_their_own(driver):
    router = driver()
    router.serve(TROUBLE, headers={"agent-id": "a"})
    assert router.route() == FRESH
    assert router.route(headers={"agent-id": "b"}) == FRESH
    assert router.route(session="other", headers={"agent-id": "a"}) == FRESH
    assert router.route(headers={"agent-id": "a"}) == PINNED


@pytest.mark.parametrize(
    "request_",
    [
        {"token_count": True},
        {"headers": {"request-class": "auxiliary"}},
        {"headers": {"request-class": "subagent"}},
        {"headers": {"x-shunt-force-model": CAPABLE}},
        {"session": None},
    ],
)
def test_some_requests_write_no_pin(driver, request_):
    router = driver()
    assert router.serve(TROUBLE, **request_).target == CAPABLE
    assert router.route() == FRESH


def test_a_token_count_reads_the_pin(driver):
    router = driver()
    router.serve(TROUBLE)
    assert router.route(token_count=True, max_tokens=1) == PINNED


def test_a_router_cannot_be_forced(driver):
    with pytest.raises(ApiError, match="a router"):
        driver().serve(headers={"x-shunt-force-model": "auto"})


def test_a_pin_lives_from_its_last_turn(driver):
    router = driver({"session_ttl_seconds": 100})
    router.serve(TROUBLE)
    for pause, expected in ((90, PINNED), (90, PINNED), (101, FRESH)):
        router.time += pause
        assert router.route() == expected


def test_a_slow_turn_commits_on_the_pin_as_it_is_by_then(driver):
    router = driver()
    slow = router.propose()
    router.serve(TROUBLE)
    router.commit(slow)
    assert router.route() == PINNED


@pytest.mark.parametrize(("changes", "expected"), [({}, PINNED), ({"min_dwell_turns": 9}, FRESH)])
def test_a_reload_keeps_the_pins_of_an_unchanged_router(driver, home, changes, expected):
    router = driver()
    router.serve(TROUBLE)
    router.core = RoutingCore(
        table_of(home, config(changes, others=[{"id": "new"}])), router.core.sessions, router.core
    )
    router.core.activate()
    assert router.route() == expected


def touch(sessions, *keys):
    for key in keys:
        sessions.update(key, START, replace)


def keys_in(sessions):
    return {key for key, _ in sessions.items()}


def numbered(prefix):
    return [f"{prefix}{number}" for number in range(MAX_SESSIONS)]


@pytest.mark.parametrize("prefix", ["s", "s/a"], ids=["sessions", "subagents"])
def test_over_the_limit_the_state_unchanged_for_longest_goes(prefix):
    sessions, keys, dropped = SessionStore(), numbered(prefix), []
    sessions.listeners.append(lambda key, state: state or dropped.append(key))
    touch(sessions, *keys, keys[0])
    assert (len(keys_in(sessions)), dropped) == (4096, [])
    # Neither reading a state nor an update that changes nothing keeps it.
    sessions.get(keys[1])
    sessions.update(keys[2], START, lambda state: state)
    touch(sessions, f"{prefix}x", f"{prefix}y")
    assert dropped == keys[1:3]
    assert keys_in(sessions) == {keys[0], *keys[3:], f"{prefix}x", f"{prefix}y"}


@pytest.mark.parametrize(("kept", "prefix"), [("s", "s/a"), ("s/a", "s"), (SHARED_KEY, "s")])
def test_a_flood_of_one_kind_of_state_evicts_no_other_kind(kept, prefix):
    sessions = SessionStore()
    touch(sessions, kept, *numbered(prefix), f"{prefix}x")
    assert kept in keys_in(sessions)
    assert len(keys_in(sessions)) == MAX_SESSIONS + 1


def test_a_forced_session_is_not_evicted_until_its_force_is_cleared():
    sessions = SessionStore()
    touch(sessions, "forced")
    transitions.set_force(sessions, "forced", CAPABLE, START)
    touch(sessions, "forced", *numbered("s"), "x")
    assert sessions.forced == {"forced": CAPABLE}
    transitions.clear_forces(sessions, START)
    assert (sessions.forced, "forced" in keys_in(sessions)) == ({}, True)
    touch(sessions, *numbered("t"))
    assert "forced" not in keys_in(sessions)


@pytest.mark.parametrize(("revision", "taken"), [(1, False), (2, False), (3, True)])
def test_a_merge_takes_only_a_higher_revision_whatever_its_time(revision, taken):
    sessions, told = SessionStore(), []
    touch(sessions, "s", "s")
    sessions.listeners.append(lambda key, state: told.append(state))
    own = sessions.get("s")
    other = replace(BLANK, revision=revision, updated=START - 1 if taken else START + 1)
    sessions.merge("s", other)
    assert (sessions.get("s"), told) == ((other, [other]) if taken else (own, []))


def test_a_state_of_another_version_is_skipped_and_is_no_damage(home):
    saved, loaded = SessionStore(), SessionStore()
    touch(saved, "current")
    saved.merge("newer", replace(saved.get("current"), version=STATE_VERSION + 1))
    SessionFile(home / "sessions.db", saved, START).close()
    file = SessionFile(home / "sessions.db", loaded, START)
    file.close()
    assert (keys_in(loaded), file.problem) == ({"current"}, None)


def test_only_a_state_of_this_version_must_have_this_shape():
    def with_version(version):
        return json.dumps({"version": version, "routers": ["reshaped"]}).encode()

    assert decode_state(with_version(STATE_VERSION + 1)) is None
    with pytest.raises(msgspec.DecodeError):
        decode_state(with_version(STATE_VERSION))


@pytest.mark.parametrize(
    ("pin", "expected"),
    [
        ({"tier": "capable", "since_removed": 1}, PINNED),
        ({"tier": "strongest"}, FRESH),
        ({"level": 2}, FRESH),
        ("capable", FRESH),
    ],
)
def test_a_saved_pin_that_no_longer_fits_its_type_is_dropped(driver, pin, expected):
    router = driver()
    router.serve(TROUBLE)
    sessions = router.core.sessions
    [(key, state)] = sessions.items()
    saved = json.loads(encode_state(state))
    [own] = saved["routers"].values()
    own["pin"] = pin
    saved["revision"] += 1
    sessions.merge(key, decode_state(json.dumps(saved).encode()))
    assert router.route() == expected
    router.serve(TROUBLE)
    assert router.route() == PINNED
