"""What a script is given, and what it can answer."""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

Json = dict[str, Any]

_APIS = {
    "/messages": "messages",
    "/messages/count_tokens": "count_tokens",
    "/responses": "responses",
    "/chat/completions": "chat",
}


@dataclass
class Request:
    method: str
    path: str  # with its query
    headers: dict[str, str]  # names in lower case
    body: bytes = field(repr=False)

    @cached_property
    def json(self) -> Json:
        """The body, or {} if it is no JSON object."""
        try:
            value = json.loads(self.body)
        except ValueError:
            return {}
        return value if isinstance(value, dict) else {}

    @property
    def model(self) -> str:
        return self.json.get("model", "")

    @property
    def api(self) -> str | None:
        """`messages`, `count_tokens`, `responses`, `chat`, or None for any other request."""
        route = self.path.partition("?")[0]
        found = (api for suffix, api in _APIS.items() if route.endswith(suffix))
        return next(found, None) if self.method == "POST" else None

    @property
    def betas(self) -> list[str]:
        return self.headers.get("anthropic-beta", "").replace(",", " ").split()

    @property
    def credential(self) -> str:
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.get("x-api-key", bearer)


@dataclass(frozen=True)
class Usage:
    """Counted as Anthropic does: `input` leaves out what was read from or written to the cache."""

    input: int = 120
    output: int = 30
    cache_read: int = 900
    cache_write: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


@dataclass(frozen=True)
class Reply:
    """A model's answer, in whichever API it is asked for."""

    text: str = ""
    # Arguments are a dict, or a str that is sent as it is: a free-form tool's input, broken JSON.
    calls: Sequence[tuple[str, Json | str]] = ()
    thinking: str = ""
    stop: str | None = None  # in Anthropic's words; by default, what the content implies
    usage: Usage = Usage()
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def stop_reason(self) -> str:
        return self.stop or ("tool_use" if self.calls else "end_turn")


@dataclass(frozen=True)
class Raw:
    """A response that is sent as it is. A dict goes as JSON."""

    status: int = 200
    body: bytes | str | Json = b""
    headers: Mapping[str, str] = field(default_factory=dict)


class Refusal(Exception):
    """The real API would answer this request with an error."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def require(condition: object, message: str) -> None:
    if not condition:
        raise Refusal(message)


def require_known(value: Json, known: Sequence[str] | set[str], where: str = "") -> None:
    for key in value:
        require(key in known, f"Unknown parameter: '{where}{key}'.")


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def pieces(text: str) -> list[str]:
    """Up to three deltas that add up to the text."""
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def argument_text(arguments: Json | str) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def encode(value: object) -> bytes:
    # backslashreplace writes a lone surrogate as the escape that JSON has for it.
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def named_frame(event: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encode(event))
