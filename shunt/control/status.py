"""The status of the user's own daemon, or of the one at `$SHUNT_URL`."""

from shunt.control import client, remote
from shunt.control.client import Json


def current_status() -> Json:
    """As `shunt status --json` prints it. Raises `Failure`."""
    if remote.is_in_use():
        # Behind a proxy, a daemon does not know its own address.
        return remote.call("status") | {"url": remote.url()}
    return client.call("status")
