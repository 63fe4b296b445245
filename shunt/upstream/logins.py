"""Which kind of credential a caller has sent."""

import base64
import re
from contextlib import suppress

from shunt.config.upstreams import Login
from shunt.http.types import Headers
from shunt.wire.api import Kind

_JWT_CLAIMS = re.compile(r"(?i:bearer) +eyJ[\w-]*\.([\w-]+)\.", re.ASCII)
_ANTHROPIC_KEY = re.compile(r"(?i:bearer +)?sk-ant-")


def login_of(api: Kind, headers: Headers) -> Login:
    """A caller with no credential counts as having a key for the API that it speaks."""
    authorization = headers.get("authorization", "")
    if headers.get("chatgpt-account-id") or _is_chatgpt_token(authorization):
        return "chatgpt"
    sent = (authorization, headers.get("x-api-key", ""))
    return "anthropic" if api == "anthropic" or any(map(_ANTHROPIC_KEY.match, sent)) else "openai"


def _is_chatgpt_token(authorization: str) -> bool:
    """Codex leaves the account header out if its login names no account."""
    if token := _JWT_CLAIMS.match(authorization):
        with suppress(ValueError):
            return b'"chatgpt_' in base64.urlsafe_b64decode(token[1] + "==")
    return False
