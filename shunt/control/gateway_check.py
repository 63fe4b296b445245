"""Stopping a launch that would send the key for a third-party gateway to another host.

A client whose base URL names a gateway holds a credential for that gateway. A launcher replaces the
URL with the daemon's, which would then pass the credential on to the vendor.
"""

import json
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from shunt.control.discovery import DaemonInfo
from shunt.failure import Failure

_MESSAGE = """\
{where} sets {name} to {host}, and your credential is meant for that gateway.
To route through it, run `shunt init` if you have no config, and add this to the config:
  [[upstreams]]
  name = "{upstream}"
  kind = "{kind}"
  base_url = {url}
  auth = "passthrough"
Otherwise remove that setting."""


class BaseUrlSetting(NamedTuple):
    """A base URL that the user has given a client."""

    # A file's path, or words such as "the shell".
    where: str
    name: str
    url: str
    # Whether it is for Anthropic's API, or for one of OpenAI's.
    anthropic: bool

    @property
    def host(self) -> str:
        return authority_of(self.url)

    @property
    def is_vendors_own(self) -> bool:
        own = ("api.anthropic.com",) if self.anthropic else ("api.openai.com", "chatgpt.com")
        return self.host in own

    def is_unknown_gateway(self, daemon: DaemonInfo) -> bool:
        """Whether it names neither the vendor, nor shunt, nor one of the config's upstreams."""
        known = (daemon.url, *daemon.other_addresses, *_upstream_hosts(daemon, self.anthropic))
        return not self.is_vendors_own and self.host not in map(authority_of, known)

    def other_receivers(self, daemon: DaemonInfo) -> set[str]:
        """If it names a gateway, the other hosts that could be sent the gateway's credential."""
        if self.is_vendors_own or self.host == authority_of(daemon.url):
            return set()
        return receivers(daemon, anthropic=self.anthropic) - {self.host}

    def error_message(self) -> str:
        # A query or a user name may hold a key.
        url = f"https://{self.host}" if "@" in self.url else self.url.partition("?")[0]
        upstream, kind = ("anthropic", "anthropic") if self.anthropic else ("openai", "responses")
        return _MESSAGE.format(
            where=self.where,
            name=self.name,
            host=self.host,
            upstream=upstream,
            kind=kind,
            url=json.dumps(url),
        )


def require_known_gateway(daemon: DaemonInfo, setting: BaseUrlSetting) -> None:
    if setting.is_unknown_gateway(daemon):
        raise Failure(setting.error_message())


def receivers(daemon: DaemonInfo, *, anthropic: bool) -> set[str]:
    """The hosts that can be sent a client's own key for Anthropic's API, or for OpenAI's."""
    return {
        authority_of(step["host"])
        for step in daemon.steps
        if step["auth"] == "passthrough" and (step["kind"] == "anthropic") == anthropic
        # The ChatGPT upstream is never sent an API key.
        if step.get("login") != "chatgpt"
    }


def authority_of(url: str) -> str:
    """The host and port, spelled so that two URLs of one server compare equal."""
    with suppress(ValueError):
        host = urlsplit(url if "//" in url else f"//{url}").netloc.rpartition("@")[2].lower()
        return host.removesuffix(":443").removesuffix(":80").replace("localhost", "127.0.0.1")
    return "an invalid URL"


def _upstream_hosts(daemon: DaemonInfo, anthropic: bool) -> list[str]:
    """The hosts of the upstreams that count for a client of this API."""
    for_codex = {s["login"]: s["host"] for s in daemon.steps if s.get("built_in") and s["login"]}
    hosts = list(daemon.tables["upstream_hosts"])
    if anthropic:
        for host in for_codex.values():
            hosts.remove(host)
    elif "openai" in for_codex:
        # The built-in upstream would get the key, even if another upstream is at the gateway.
        return list(for_codex.values())
    return hosts
