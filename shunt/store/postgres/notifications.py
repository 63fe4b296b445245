"""What daemons tell each other through LISTEN and NOTIFY."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from shunt.store.postgres.database import Connection

# All daemons listen here. Each also has a channel of its own, with its number after this name.
CHANNEL = "shunt"


class SessionWanted(Struct, tag=True):
    """To the daemon that holds the session."""

    main: str
    daemon: int


class SessionGiven(Struct, tag=True):
    """To the daemon that wanted one."""


class ForcesChanged(Struct, tag=True):
    pass


class SpendingChanged(Struct, tag=True):
    daemon: str


Notification = SessionWanted | SessionGiven | ForcesChanged | SpendingChanged


def encoded(notification: Notification) -> str:
    return msgspec.json.encode(notification).decode()


def send(connection: Connection, notification: Notification) -> None:
    """To all daemons, once the transaction commits."""
    connection.execute("SELECT pg_notify(%s, %s)", (CHANNEL, encoded(notification)))


def received(connection: Connection) -> Iterator[Notification]:
    """Those that have come. It does not block."""
    for message in connection.notifies(timeout=0):
        # A newer daemon may send other kinds.
        with suppress(msgspec.DecodeError):
            yield msgspec.json.decode(message.payload, type=Notification)
