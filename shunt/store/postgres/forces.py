"""The team's forced models, by the key of what each is forced on."""

from collections.abc import Mapping

from shunt.store.postgres import notifications
from shunt.store.postgres.database import Connection


def read(connection: Connection) -> dict[str, str]:
    return dict(connection.execute("SELECT key, model FROM forces").fetchall())


def change(connection: Connection, models: Mapping[str, str | None]) -> dict[str, str]:
    """None ends a force. Returns all that there are then."""
    connection.execute("LOCK forces IN EXCLUSIVE MODE")
    connection.execute("DELETE FROM forces WHERE key = ANY(%s)", (list(models),))
    for key, model in models.items():
        if model:
            connection.execute("INSERT INTO forces VALUES (%s, %s)", (key, model))
    notifications.send(connection, notifications.ForcesChanged())
    return read(connection)
