"""JSON for the whole package: msgspec, extended to preserve lone surrogate escapes.

JavaScript writes half a surrogate pair when it cuts a string, and msgspec rejects that even in a
value it only skips. So decoding replaces such an escape with a placeholder, and `encode` restores
it.
"""

import re
import secrets
from functools import cache
from itertools import islice, pairwise
from typing import Any

import msgspec
from msgspec import Raw

from shunt.wire.errors import ApiError
from shunt.wire.json_type import Json as Json

Fields = dict[str, Raw]
Bytes = bytes | bytearray

MAX_DEPTH = 1000
# A value takes up to fifty times more memory decoded than written.
MAX_VALUES = 1_000_000
# A text shorter than this cannot exceed `MAX_VALUES`.
FEW_VALUES_BYTES = 2 * MAX_VALUES
MAX_LONE_SURROGATES = 10_000

# DEL is valid but very rare in JSON strings, so a search for that one byte rules out placeholders.
_DEL = b"\x7f"
_PLACEHOLDER = _DEL + secrets.token_hex(6).encode()
_MASKED = re.compile(_PLACEHOLDER + rb"([0-9a-fA-F]{4})")
_LONE_SURROGATE = re.compile(
    rb"\\u(?:[dD][89abAB][0-9a-fA-F]{2}(?!\\u[dD][c-fC-F])"
    rb"|(?<!\\u[dD][89abAB][0-9a-fA-F]{2}\\u)[dD][c-fC-F][0-9a-fA-F]{2})"
)
# Also matches an unterminated string. Otherwise the search would restart at each quote in it.
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_ONE_BRACKET_KIND = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b"[]{},"))
_TOO_DEEP = "the JSON is nested too deeply"
_ENCODER = msgspec.json.Encoder()
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError, ApiError)


class BadJson(ApiError):
    def __init__(self, message: str) -> None:
        super().__init__(400, message)


def decode(data: Bytes | Raw, shape: Any = Any) -> Any:
    """Decode `data` as `shape`, or raise `BadJson`."""
    try:
        return _decode(data, shape)
    except msgspec.ValidationError as error:
        raise BadJson(f"unexpected JSON: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadJson(f"not valid JSON: {error}") from None
    except RecursionError:
        raise BadJson(_TOO_DEEP) from None


def decode_or(data: bytes | Raw | None, shape: Any, default: Any) -> Any:
    """Like `decode`, but a missing value or one of another shape gives `default`."""
    if not data:
        return default
    try:
        return _decode(data, shape)
    except _UNREADABLE:
        return default


def encode(value: object) -> bytes:
    """Encode `value`. Each `Raw` in it comes out as the bytes that it arrived as."""
    data = _encode(value)
    return _MASKED.sub(rb"\\u\1", data) if _DEL in data else bytes(data)


def raw(value: object) -> Raw:
    return Raw(bytes(_encode(value)))


def printable(text: str) -> str:
    """`text` with each lone surrogate as U+FFFD, for uses other than `encode`."""
    if _DEL.decode() not in text:
        return text
    return _MASKED.sub("\ufffd".encode(), text.encode()).decode()


def split_object(body: Bytes) -> Fields:
    """The top-level fields of a request body, their values left undecoded."""
    count_values(body)
    fields: Fields = decode(body, Fields)
    return fields


def count_values(body: Bytes) -> int:
    """An upper bound on the values in a request body. Raises `ApiError` if past a limit."""
    values, too_deep = _measure_outside_strings(body)
    if values > MAX_VALUES:
        raise ApiError(413, f"the JSON has over {MAX_VALUES:,} values")
    if too_deep:
        raise ApiError(400, _TOO_DEEP)
    return values


def too_many_values(text: bytes) -> bool:
    return len(text) > FEW_VALUES_BYTES and _measure_outside_strings(text)[0] > MAX_VALUES


def _decode(data: Bytes | Raw, shape: Any) -> Any:
    try:
        return _decoder(shape).decode(data)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return _decoder(shape).decode(_masked(bytes(data)))


def _encode(value: object) -> bytearray:
    # `encode` crashes the process when memory runs out. This raises `MemoryError`.
    data = bytearray()
    try:
        _ENCODER.encode_into(value, data)
    except RecursionError:
        raise BadJson(_TOO_DEEP) from None
    return data


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    # Without the hook, a number too large for a float makes the whole document an error.
    return msgspec.json.Decoder(shape, float_hook=float)


def _masked(data: bytes) -> bytes:
    # Once escaped backslashes are blanked out, every remaining backslash begins an escape.
    escapes = _LONE_SURROGATE.finditer(data.replace(b"\\\\", b"  "))
    starts = [escape.start() for escape in islice(escapes, MAX_LONE_SURROGATES + 1)]
    if len(starts) > MAX_LONE_SURROGATES:
        raise BadJson(f"the JSON has over {MAX_LONE_SURROGATES:,} unpaired surrogates")
    view = memoryview(data)
    return _PLACEHOLDER.join(view[at + 2 : end] for at, end in pairwise([-2, *starts, len(data)]))


def _measure_outside_strings(text: Bytes) -> tuple[int, bool]:
    # Removing the strings is slow, so it is done only if a limit is exceeded with them included.
    values, too_deep = _measure(text)
    if values <= MAX_VALUES and not too_deep:
        return values, False
    bare, strings = _STRING.subn(b"", text, 2 * MAX_VALUES)
    return (strings, False) if strings == 2 * MAX_VALUES else _measure(bare)


def _measure(text: Bytes) -> tuple[int, bool]:
    """At most how many values it has, and whether it may be nested too deeply."""
    structure = text.translate(_ONE_BRACKET_KIND, _NOT_STRUCTURE)
    brackets = structure.translate(None, b",")
    values = len(brackets) // 2 + len(structure) - len(brackets)
    return values if len(text) > FEW_VALUES_BYTES else min(values, MAX_VALUES), _is_deep(brackets)


def _is_deep(brackets: Bytes) -> bool:
    """How deep msgspec goes before it gives up varies with the Python version."""
    # The test below needs a long stretch with no `]]`, and ruling that out is much quicker.
    step = MAX_DEPTH // 3
    if all(b"]]" in brackets[at : at + step] for at in range(0, len(brackets) - step, step)):
        return False
    return b"[" * (MAX_DEPTH - 1) in brackets.replace(b"[]", b"")
