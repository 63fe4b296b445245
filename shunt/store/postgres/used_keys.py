"""The dashboard keys that work only once, and have been used at any of the team's daemons."""

from shunt.store.postgres.database import Connection


def use(connection: Connection, nonce: str) -> bool:
    """Returns whether this is its first use."""
    # A key expires long before this.
    connection.execute("DELETE FROM used_keys WHERE used < now() - interval '1 day'")
    added = "INSERT INTO used_keys VALUES (%s, now()) ON CONFLICT DO NOTHING"
    return bool(connection.execute(added, (nonce,)).rowcount)
