"""Session states in PostgreSQL, and which daemon holds each session.

The holder alone changes a session and its subagents, so it need not read before a turn. Another
daemon that gets a turn asks for the session, and the holder saves it and gives it up. A daemon has
an advisory lock on its number while it is connected, so the sessions of a dead one are free.
"""

import secrets
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec
from psycopg import ClientCursor

from shunt.routing.session import SessionKey, SessionState, decode_state, encode_state, main_key
from shunt.store.postgres import forces, locks, notifications
from shunt.store.postgres.database import Connection, Database
from shunt.store.postgres.deadlines import deadline
from shunt.store.postgres.notifications import Notification
from shunt.store.sessions import kept_until

# A holder must claim a session again after this long, so that older claims can be deleted.
CLAIM_SECONDS = 3600
_ANSWER_SECONDS = 3

# A state that was changed during an outage replaces only one with less history.
_SAVE = """
    INSERT INTO sessions SELECT * FROM json_populate_recordset(NULL::sessions, %(states)s)
    ON CONFLICT (key) DO UPDATE SET revision = excluded.revision, updated = excluded.updated,
        expires = excluded.expires, state = excluded.state
    WHERE excluded.revision > sessions.revision
        OR %(me)s = (SELECT daemon FROM session_holders WHERE main = excluded.main)
"""
_GIVE = f"""
    UPDATE session_holders SET daemon = CAST(wanted.value AS bigint), claimed = now()
    FROM json_each_text(%(given)s) AS wanted WHERE main = wanted.key AND daemon = %(me)s
    RETURNING pg_notify('{notifications.CHANNEL}' || daemon, %(given_notification)s)
"""
_CLAIM = f"""
    SELECT pg_notify('{notifications.CHANNEL}' || daemon, wanted.value)
    FROM session_holders JOIN json_each_text(%(requests)s) AS wanted ON main = wanted.key
    WHERE main = ANY(%(wanted)s) AND daemon != %(me)s;
    INSERT INTO session_holders AS holder SELECT unnest(%(wanted)s::text[]), %(me)s, now()
    ON CONFLICT (main) DO UPDATE SET daemon = %(me)s, claimed = now()
    WHERE holder.daemon = %(me)s OR holder.main = ANY(%(overdue)s)
        OR pg_try_advisory_xact_lock_shared(holder.daemon);
    SELECT main, key, state FROM session_holders LEFT JOIN sessions USING (main)
    WHERE main = ANY(%(wanted)s) AND daemon = %(me)s
"""


class SessionChanges(NamedTuple):
    """Sessions go by their main agent's key."""

    states: Mapping[str, SessionState]
    # The sessions to give up, and the daemon that wants each.
    given: Mapping[str, int] = {}
    wanted: Collection[str] = ()
    # Those of the `wanted` to take, though their holder has not answered.
    overdue: Collection[str] = ()


class SessionConnection:
    """Each method raises `StoreError`, after which the daemon holds no session."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._number = secrets.randbits(62)
        self._connection = database.connect()
        try:
            self._execute(
                f"SELECT pg_advisory_lock({self._number}); LISTEN {notifications.CHANNEL}; "
                # A crash of the server may lose the last saves, but daemons then save again.
                f"LISTEN {notifications.CHANNEL}{self._number}; SET synchronous_commit = off; "
                "SET default_transaction_isolation = 'read committed'",
                {},
            )
            self.fileno = self._connection.fileno()
        except BaseException:
            self.close()
            raise

    def exchange(self, changes: SessionChanges) -> dict[str, dict[str, SessionState]]:
        """In one round trip. Returns the states of those `wanted` sessions that it now holds."""
        steps = ((_SAVE, changes.states), (_GIVE, changes.given), (_CLAIM, changes.wanted))
        statements = [sql for sql, needed in steps if needed]
        requests = {
            main: notifications.SessionWanted(main, self._number) for main in changes.wanted
        }
        rows = self._execute(
            # With no statement, it only shows that the server answers.
            ";".join([locks.MOVING_SESSIONS, *statements]) if statements else "SELECT",
            {
                "me": self._number,
                "states": _json([_row(key, state) for key, state in changes.states.items()]),
                "given": _json(changes.given),
                "given_notification": notifications.encoded(notifications.SessionGiven()),
                "requests": _json(requests),
                "wanted": list(changes.wanted),
                "overdue": list(changes.overdue),
            },
        )
        held: dict[str, dict[str, SessionState]] = {}
        for main, key, text in rows if changes.wanted else ():
            held.setdefault(main, {}).update(_decoded([(key, text)] if key else []))
        return held

    def forces(self) -> dict[str, str]:
        with self._database.errors(), deadline(self._connection, _ANSWER_SECONDS):
            return forces.read(self._connection)

    def notifications(self) -> list[Notification]:
        """It does not block."""
        with self._database.errors():
            return list(notifications.received(self._connection))

    def close(self) -> None:
        self._connection.close()

    def _execute(self, statements: str, values: Mapping[str, object]) -> list[tuple[str, ...]]:
        """They are one transaction. Returns the rows of the last."""
        with self._database.errors(), deadline(self._connection, _ANSWER_SECONDS):
            # Only with parameters filled in on this side can one message hold several statements.
            cursor = ClientCursor(self._connection).execute(statements, values)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else []


def latest(
    connection: Connection, client: str | None, since: float, limit: int
) -> dict[str, SessionState]:
    """The states that changed last, with their main agents'. A `client` of None means any."""
    return _decoded(
        connection.execute(
            "WITH latest AS (SELECT key, main FROM sessions WHERE updated > %(since)s "
            f"{'' if client is None else 'AND client = %(client)s'} "
            "ORDER BY updated DESC LIMIT %(limit)s) SELECT key, state FROM sessions "
            "WHERE key IN (SELECT key FROM latest UNION SELECT main FROM latest)",
            {"client": client, "since": since, "limit": limit},
        )
    )


def forget_expired(connection: Connection, now: float) -> None:
    connection.execute(locks.MOVING_SESSIONS)
    connection.execute("DELETE FROM sessions WHERE expires < %s", (now,))
    old = f"now() - interval '{2 * CLAIM_SECONDS} seconds'"
    connection.execute(f"DELETE FROM session_holders WHERE claimed < {old}")


def _row(key: str, state: SessionState) -> dict[str, object]:
    return {
        "key": key,
        "main": main_key(key),
        "client": SessionKey.parse(key).client,
        "revision": state.revision,
        "updated": state.updated,
        "expires": kept_until(state),
        "state": encode_state(state).decode(),
    }


def _decoded(rows: Iterable[tuple[str, ...]]) -> dict[str, SessionState]:
    """A session whose state is damaged, or of another version, starts afresh."""
    states = {}
    for key, text in rows:
        with suppress(ValueError, RecursionError):
            if state := decode_state(text.encode()):
                states[key] = state
    return states


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
