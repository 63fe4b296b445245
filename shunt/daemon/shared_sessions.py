"""A daemon's sessions with a shared store: those that it holds, and its copies of the rest.

`shunt.store.postgres.sessions` says how sessions move between daemons.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import trio
from cachetools import TTLCache

from shunt.daemon.schedule import Schedule
from shunt.routing.session import BLANK, MAX_SESSIONS, SessionState, SessionStore, main_key
from shunt.store.postgres.sessions import CLAIM_SECONDS, SessionChanges

# A holder that takes longer than this is frozen or cut off, and loses the session.
_GIVE_UP_SECONDS = 2
_ASK_AGAIN_SECONDS = 0.05

_Change = Callable[[SessionState], SessionState]


class _Claim(NamedTuple):
    began: float
    over: trio.Event
    # Changes made to this daemon's copy while it waits, to be repeated on the stored state.
    changes: list[tuple[str, float, _Change]]


class SharedSessionStore(SessionStore):
    """It does no I/O: `SessionSync` takes its changes to the store, and brings the answers."""

    def __init__(self) -> None:
        super().__init__()
        self.schedule = Schedule(pause_seconds=0.1, idle_seconds=1)
        # Until the store answers, every session goes on from the copy here.
        self._is_online = False
        # These three are by the main agent's key.
        self._held: TTLCache[str, bool] = TTLCache(MAX_SESSIONS, CLAIM_SECONDS)
        self._claims: dict[str, _Claim] = {}
        self._wanted_by: dict[str, int] = {}
        self._unsaved: dict[str, SessionState] = {}
        self.listeners.append(self._forget_dropped)

    async def claim(self, key: str | None) -> None:
        if key and (claim := self._claim_for(main_key(key))):
            await claim.over.wait()

    async def settle(self, key: str | None) -> None:
        if key and (claim := self._claims.get(main_key(key))):
            await claim.over.wait()

    def update(self, key: str | None, now: float, change: _Change) -> None:
        before = self.get(key)
        super().update(key, now, change)
        # The state that belongs to no one session stays with each daemon.
        if not key:
            return
        if claim := self._claim_for(main_key(key)):
            claim.changes.append((key, now, change))
        elif (after := self.get(key)) is not before:
            self._unsaved[key] = after
            # If this daemon were killed, a lost change of tier is what a person would notice.
            if _targets(after) != _targets(before):
                self.schedule.run_within(0.002)
            else:
                self.schedule.run_after_pause()

    def release(self, main: str, daemon: int) -> None:
        self._wanted_by[main] = daemon
        self.schedule.run_within(0)

    def take_changes(self) -> SessionChanges:
        """The store is connected. Follow this with `accept` or `go_offline`."""
        self._is_online = True
        # A session that is on its way here serves its turn first, or none might ever be served.
        given = {main: to for main, to in self._wanted_by.items() if main not in self._claims}
        for main in given:
            del self._wanted_by[main]
            self._held.pop(main, None)
        late = trio.current_time() - _GIVE_UP_SECONDS
        overdue = [main for main, claim in self._claims.items() if claim.began < late]
        states, self._unsaved = self._unsaved, {}
        return SessionChanges(states, given, list(self._claims), overdue)

    def accept(self, main: str, states: Mapping[str, SessionState]) -> None:
        """This daemon now holds the session, of which the store has these states."""
        claim = self._claims.pop(main)
        claim.over.set()
        for key, state in states.items():
            self._put(key, state)
        self._held[main] = True
        self._keep_copies({main, *(key for key, _, _ in claim.changes)} - states.keys())
        for key, now, change in claim.changes:
            if key in states:
                self.update(key, now, change)

    def ask_again(self) -> None:
        """The holder may have died, or given the session to a third daemon."""
        if self._wanted_by.keys() - self._claims.keys():
            self.schedule.run_within(0)
        elif self._claims:
            self.schedule.run_within(_ASK_AGAIN_SECONDS)

    def go_offline(self, unconfirmed: SessionChanges | None) -> None:
        if not self._is_online:
            return
        self._is_online = False
        changed = {key for claim in self._claims.values() for key, _, _ in claim.changes}
        # A server that has crashed may have lost its last saves.
        held = self.held_states()
        self._keep_copies({*changed, *held, *(unconfirmed.states if unconfirmed else ())})
        for claim in self._claims.values():
            claim.over.set()
        self._claims, self._wanted_by = {}, {}
        self._held.clear()

    def last_changes(self) -> SessionChanges:
        return SessionChanges(self._unsaved)

    def held_states(self) -> dict[str, SessionState]:
        """The states that are at least as new as the store's."""
        return {key: state for key, state in self.items() if main_key(key) in self._held}

    def _claim_for(self, main: str) -> _Claim | None:
        """None if none is needed."""
        if main in self._held or not self._is_online:
            return None
        if main not in self._claims:
            self._claims[main] = _Claim(trio.current_time(), trio.Event(), [])
            self.schedule.run_within(0)
        return self._claims[main]

    def _keep_copies(self, keys: set[str]) -> None:
        """The store lacks these states, so the ones here are to be saved."""
        if kept := {key: state for key in keys if (state := self.get(key)) is not BLANK}:
            self._unsaved |= kept
            self.schedule.run_after_pause()

    def _forget_dropped(self, key: str, state: SessionState | None) -> None:
        if state is None:
            # The session's next turn reads it again.
            self._held.pop(key, None)
            # During an outage, sessions that come and go must not pile up.
            if not self._is_online:
                self._unsaved.pop(key, None)


def _targets(state: SessionState) -> list[tuple[str | None, str | None]]:
    return [(router.target, router.tier) for router in state.routers.values()]
