"""Asking a daemon for the address that lets a browser into its dashboard."""

from urllib.parse import urlencode

from shunt.control import client, remote
from shunt.web.links import ROOT

# The daemon first starts the process that draws the pages.
_START_SECONDS = 90


def address_with_key(*, once: bool) -> str:
    """Raises `Failure`."""
    if not remote.is_in_use():
        return str(client.call("ui", {"once": once}, _START_SECONDS)["url"])
    # Behind a proxy, the daemon cannot tell whether the browser will use TLS.
    asked = {"once": once, "secure": remote.uses_tls()}
    key = remote.call("ui", asked, _START_SECONDS)["key"]
    return f"{remote.url()}{ROOT}?{urlencode({'key': key})}"
