"""`sessions.db`: a copy of the session store, so that sessions outlive the process."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from shunt.routing.session import SessionState, SessionStore, decode_state, encode_state
from shunt.store import database, migrations
from shunt.store.background import BackgroundWriter

FORMAT_VERSION = 1

# A session is dropped once it has been idle this long, and its pins have expired.
# By then its prompt cache has expired too.
_IDLE_SECONDS = 3600
_SCHEMA = "CREATE TABLE IF NOT EXISTS sessions (key TEXT PRIMARY KEY, state TEXT NOT NULL)"


class SessionFile(BackgroundWriter):
    """One row of JSON for each state. Only one process writes to it at a time."""

    title = "the session file"
    gather_seconds = 0.005

    def __init__(self, path: Path, sessions: SessionStore, now: float) -> None:
        """Reads the file into `sessions`, then follows their changes. Blocks while it reads."""
        super().__init__(path)
        self._sessions = sessions
        saved = self._read()
        for key, state in sorted(saved.items(), key=lambda item: item[1].updated):
            if state.forced or now <= kept_until(state):
                sessions.merge(key, state)
        # The writing thread reads these two, and never the store.
        self._states = dict(sessions.items())
        self._unwritten = {
            key
            for key in saved.keys() | self._states.keys()
            if self._damage or _revision(saved.get(key)) != _revision(self._states.get(key))
        }
        sessions.listeners.append(self._on_change)
        self._thread.start()

    def save(self) -> None:
        """Has the thread write the changes so far. It does not wait for that."""
        self._wake.set()

    def close(self) -> None:
        with suppress(ValueError):
            self._sessions.listeners.remove(self._on_change)
        super().close()

    def _on_change(self, key: str, state: SessionState | None) -> None:
        if state:
            self._states[key] = state
        else:
            self._states.pop(key, None)
        # While the file cannot be written, sessions that come and go must not pile up here.
        if state or not self._failure:
            self._unwritten.add(key)
        else:
            self._unwritten.discard(key)

    def _read(self) -> dict[str, SessionState]:
        """As much of the file as can be read."""
        saved: dict[str, SessionState] = {}
        try:
            if self._path.exists() and (damage := self._read_rows(saved)):
                self._set_aside(damage)
        except (OSError, sqlite3.Error) as error:
            self._damage = f"cannot read {self._path}: {getattr(error, 'strerror', error)}"
        return saved

    def _read_rows(self, saved: dict[str, SessionState]) -> str | None:
        """Returns what is wrong with the file, if it is damaged."""
        damage = None
        try:
            with closing(self._open_file()) as file:
                query = "SELECT CAST(key AS BLOB), CAST(state AS BLOB) FROM sessions"
                for key, data in file.execute(query):
                    try:
                        if state := decode_state(data or b""):
                            saved[(key or b"").decode("ascii")] = state
                    except (ValueError, RecursionError):
                        damage = "a session in it cannot be read"
        except sqlite3.Error as error:
            # A plain SQL error means that the table is not the one that shunt wrote.
            is_foreign = getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_ERROR
            if not (is_foreign or database.is_damage(error)):
                raise
            damage = str(error)
        return damage

    def _open_file(self) -> sqlite3.Connection:
        def prepare(file: sqlite3.Connection) -> None:
            if not _version_of(file):
                file.execute(_SCHEMA)
                file.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

        return database.connect_to_write(self._path, _version_of, prepare)

    def _open(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._unwritten.update(self._states.copy())
        return self._open_file()

    def _has_unwritten(self) -> bool:
        return bool(self._unwritten)

    def _work(self) -> bool:
        if not self._unwritten:
            return True
        file = self._connected()
        keys = []
        # Popped one at a time, so that a key which the daemon adds meanwhile is never lost.
        with suppress(KeyError):
            for _ in range(len(self._unwritten)):
                keys.append(self._unwritten.pop())
        try:
            with file:
                for key in keys:
                    if state := self._states.get(key):
                        file.execute("REPLACE INTO sessions VALUES (?, ?)", (key, _as_text(state)))
                    else:
                        file.execute("DELETE FROM sessions WHERE key = ?", (key,))
        except sqlite3.Error:
            self._unwritten.update(keys)
            raise
        return True


def _version_of(file: sqlite3.Connection) -> int:
    return migrations.version_of(file, FORMAT_VERSION)


def _as_text(state: SessionState) -> str:
    # A router is free to quote the conversation in its reason.
    summary = state.summary and replace(state.summary, reason="")
    return encode_state(replace(state, summary=summary)).decode()


def _revision(state: SessionState | None) -> int | None:
    return state.revision if state else None


def kept_until(state: SessionState) -> float:
    return max([state.updated + _IDLE_SECONDS, *(one.expires for one in state.routers.values())])
