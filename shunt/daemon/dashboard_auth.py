"""The owner's login to the dashboard: a key, which a browser trades for a cookie."""

import hmac
import secrets
import time
from collections.abc import Iterator

from cachetools import TTLCache

from shunt.web.links import ROOT

KEY_SECONDS = 600
COOKIE_SECONDS = 7 * 86400
_MAX_KEYS = 100


def set_cookie(name: str, value: str, *, secure: bool = False) -> str:
    """The value of a Set-Cookie header. With an empty `value`, it deletes the cookie."""
    attributes = f"Path={ROOT}; Max-Age={COOKIE_SECONDS if value else 0}; HttpOnly; SameSite=Strict"
    return f"{name}={value}; {attributes}{'; Secure' if secure else ''}"


def cookies_named(wanted: str, cookie_header: str) -> Iterator[str]:
    # `http.cookies` drops the whole header if another local program set a cookie it dislikes.
    cookies = (cookie.strip().partition("=") for cookie in cookie_header.split(";"))
    return (value for name, _, value in cookies if name == wanted)


class DashboardAuth:
    def __init__(self, secret: str, port: int) -> None:
        """The cookie is signed with the daemon's `secret`, so it outlasts a restart."""
        self._secret = secret
        # A browser shares a host's cookies between its ports.
        self._cookie_name = f"shunt_ui_{port}"
        # By key: whether it works only once.
        self._keys: TTLCache[str, bool] = TTLCache(_MAX_KEYS, KEY_SECONDS, time.time)

    def new_key(self, *, once: bool) -> str:
        self._keys[key := secrets.token_urlsafe(24)] = once
        return key

    def redeem(self, key: str) -> str | None:
        """The value of a Set-Cookie header, if the key is good."""
        if (once := self._keys.get(key)) is None:
            return None
        if once:
            del self._keys[key]
        return set_cookie(self._cookie_name, self._signed(str(int(time.time()) + COOKIE_SECONDS)))

    def accepts(self, cookie_header: str) -> bool:
        return any(map(self._is_valid, cookies_named(self._cookie_name, cookie_header)))

    def _is_valid(self, value: str) -> bool:
        expires = value.partition(".")[0]
        is_signed = hmac.compare_digest(value.encode(), self._signed(expires).encode())
        return is_signed and time.time() < int(expires)

    def _signed(self, expires: str) -> str:
        signature = hmac.digest(self._secret.encode(), f"dashboard {expires}".encode(), "sha256")
        return f"{expires}.{signature.hex()}"
