"""Keeping a client's requests to the daemon away from an HTTP proxy."""

from collections.abc import Mapping
from urllib.parse import urlsplit

# Claude Code sends even a plain HTTP request to HTTPS_PROXY.
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


def variable_set(environment: Mapping[str, object]) -> str | None:
    """The name of a proxy variable that is set, if any."""
    names = (name for upper in _PROXY_VARIABLES for name in (upper, upper.lower()))
    return next((name for name in names if environment.get(name)), None)


def exemptions(url: str, environment: Mapping[str, object]) -> dict[str, str]:
    """Both spellings of NO_PROXY, with the daemon's host added to what they hold.

    Claude Code prefers the lower-case one and Codex the other, and neither exempts loopback.
    """
    host = host_of(url)
    lower, upper = (str(environment.get(name) or "") for name in ("no_proxy", "NO_PROXY"))
    lower, upper = lower or upper, upper or lower
    # curl treats * as every host only when it stands alone. In Codex, * matches no IP address.
    return {
        "no_proxy": lower if lower == "*" else _with_host(host, lower),
        "NO_PROXY": _with_host(host, upper),
    }


def is_exempt(url: str, environment: Mapping[str, object]) -> bool:
    """Whether Claude Code would reach the daemon directly under these variables."""
    listed = str(environment.get("no_proxy") or environment.get("NO_PROXY") or "")
    return not variable_set(environment) or bool({"*", host_of(url)} & set(_hosts(listed)))


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def _with_host(host: str, listed: str) -> str:
    # Claude Code compares an IPv6 address with its brackets, and Codex without.
    wanted = [host, f"[{host}]"] if ":" in host else [host]
    return ",".join(dict.fromkeys([*_hosts(listed), *wanted]))


def _hosts(listed: str) -> list[str]:
    return listed.replace(",", " ").split()
