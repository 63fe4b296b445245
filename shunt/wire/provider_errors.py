"""Converting errors between OpenAI's format and Anthropic's."""

import re

from shunt.wire import jsonio
from shunt.wire.errors import error_type
from shunt.wire.json_values import count_at, object_at, objects_in, string_at
from shunt.wire.jsonio import Json

# Claude Code compacts on this message, and Codex on this code.
TOO_LONG = "prompt is too long"
TOO_LONG_CODE = "context_length_exceeded"
# On the `max_tokens` message, Claude Code retries with a lower output limit.
ANTHROPIC_OVERFLOW = re.compile(rb"prompt is too long|`max_tokens` exceed context limit")

_OVERFLOW = re.compile(
    rf"{TOO_LONG}|{TOO_LONG_CODE}|exceed_context_size|maximum (context|prompt|model) length"
    r"|exceeds? (the |its |this )?(model's |available |maximum )*context"
    r"|input token count.{0,40} exceeds|reduce the length of the (messages|input)"
    r"|prompt too long|input is too long|exceeded model token limit|context window exceeds"
    r"|(greater|longer) than the (model's )?context length|context length of only"
    r"|maximum (allowed )?input length|range of input length",
    re.IGNORECASE,
)
# A 400 or 403 that denies this account the model, whatever the request holds.
_MODEL_DENIED = re.compile(
    r"must have data retention enabled|(not|n't) have access to (the |this )?model"
    r"|model is not supported when using|must be verified to use the model"
    r"|model.{0,100} does not exist",
    re.IGNORECASE,
)
# A 404 for a stored object or a further model that the request refers to.
_MISSING_OBJECT = re.compile(
    r"\b(file|container|item|response|conversation|thread|skill|tool|fallback)(s|_id)?\b",
    re.IGNORECASE,
)
_NAMED_STATUSES = (400, 401, 402, 403, 404, 413, 429, 504, 529)
_STATUS_OF_NAME = {error_type(status): status for status in _NAMED_STATUSES} | {
    "invalid_prompt": 400,
    "invalid_api_key": 401,
    "insufficient_quota": 429,
    "rate_limit_exceeded": 429,
    "too_many_requests": 429,
    "server_is_overloaded": 529,
}
# MiniMax reports these in `base_resp`, often under a 200.
_STATUS_OF_MINIMAX_CODE = {1002: 429, 1004: 401, 1008: 402, 2013: 400, 2049: 401, 2056: 429}
_STATUS_AS_TEXT = re.compile(r"[45][0-9][0-9]")
_MAX_QUOTED = 2000


def read_error(status: int, body: bytes) -> tuple[int, str]:
    """The status and message that Anthropic would give for an error reply of any API."""
    decoded = jsonio.decode_or(body, object, None)
    # Gemini wraps its error in a list.
    reply = decoded if isinstance(decoded, dict) else next(iter(objects_in(decoded)), {})
    quoted = body[:_MAX_QUOTED].decode(errors="replace").strip()
    fallback = quoted or f"the upstream answered {status} with no body"
    return _status_and_message(status, reply, fallback)


def is_error(event: Json) -> bool:
    """Whether a Chat reply or chunk under a 2xx is an error."""
    has_code = count_at(event.get("base_resp"), "status_code")
    return bool(event.get("error") or event.get("object") == "error" or has_code)


def is_overflow(status: int, message: str) -> bool:
    """Whether a result of `read_error` or `read_failure` is a context overflow."""
    return status == 400 and message.startswith(TOO_LONG)


def is_model_unavailable(status: int, body: bytes) -> bool:
    """Whether an error reply says that the account cannot use the request's model at all."""
    status, message = read_error(status, body)
    if status == 404:
        # A proxy's error page says nothing about the model.
        return body.lstrip().startswith((b"{", b"[")) and not _MISSING_OBJECT.search(message)
    return status in (400, 403) and bool(_MODEL_DENIED.search(message))


def read_failure(event: Json) -> tuple[int, str]:
    """The status and message of an error that came inside a 2xx reply."""
    error = object_at(event, "error") or event
    statuses = [count_at(error, field) for field in ("status_code", "code")]
    statuses += [_STATUS_OF_NAME.get(string_at(error, field), 0) for field in ("code", "type")]
    if _STATUS_AS_TEXT.fullmatch(code := string_at(error, "code")):
        statuses.append(int(code))
    statuses += [_STATUS_OF_MINIMAX_CODE.get(count_at(event.get("base_resp"), "status_code"), 0)]
    status = next((status for status in statuses if 400 <= status < 600), 502)
    return _status_and_message(status, event, "the upstream failed and gave no reason")


def error_object(status: int, message: str) -> Json:
    """OpenAI's error object. Its clients tell errors apart by `code`."""
    code = None
    if status == 400 and _OVERFLOW.search(message):
        code = TOO_LONG_CODE
    elif status == 429:
        code = "rate_limit_exceeded"
    kind = "server_error" if status >= 500 else error_type(status)
    return {"message": message, "type": kind, "param": None, "code": code}


def _status_and_message(status: int, reply: Json, fallback: str) -> tuple[int, str]:
    error = object_at(reply, "error") or reply
    messages = (string_at(error, field) for field in ("message", "error", "detail"))
    message = next(filter(None, messages), "")
    message = message or string_at(object_at(reply, "base_resp"), "status_msg") or fallback
    # OpenRouter's own message says only that the provider failed.
    if cause := string_at(object_at(error, "metadata"), "raw"):
        message = f"{message}: {cause[:_MAX_QUOTED]}"
    labels = f"{string_at(error, 'code')} {string_at(error, 'type')}"
    # A limit on tokens per minute can be worded like an overflow.
    if status != 429 and _OVERFLOW.search(f"{labels} {message}"):
        return 400, message if message.startswith(TOO_LONG) else f"{TOO_LONG}: {message}"
    return status, message
