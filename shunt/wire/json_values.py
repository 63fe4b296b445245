"""Lenient access to decoded JSON: a value of the wrong type counts as absent."""

from typing import Any

from shunt.wire import jsonio
from shunt.wire.jsonio import Json

# Above any real count or charge, and small enough that no sum overflows.
_MAX_AMOUNT = 2**40


def object_at(parent: Json, name: str) -> Json:
    """`parent[name]` if that is an object, else an empty one."""
    value = parent.get(name)
    return value if isinstance(value, dict) else {}


def string_at(parent: Json, name: str) -> str:
    value = parent.get(name)
    return value if isinstance(value, str) else ""


def count_at(counts: object, name: str) -> int:
    # Some servers write counts as floats.
    return int(amount_at(counts, name) or 0)


def amount_at(parent: object, name: str, limit: int = _MAX_AMOUNT) -> float | None:
    value: Any = parent.get(name) if isinstance(parent, dict) else None
    return float(value) if type(value) in (int, float) and 0 <= value < limit else None


def objects_in(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def strings_in(value: object) -> list[str]:
    """The non-empty strings in a list, or in a single value."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str) and item]


def present(**fields: object) -> Json:
    """An object of the fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def without(item: Json, *names: str) -> Json:
    return {name: value for name, value in item.items() if name not in names}


def json_text(value: object) -> str:
    return jsonio.encode(value).decode()


def parse_object(text: str | bytes) -> Json | None:
    """Parse JSON held in a string, which the outer document's limit on values did not cover."""
    data = text.encode() if isinstance(text, str) else text
    return None if jsonio.too_many_values(data) else jsonio.decode_or(data, Json, None)


def arguments_text(arguments: object) -> str:
    """A call's arguments as JSON text. Some servers and clients send the object itself."""
    if isinstance(arguments, dict):
        return json_text(arguments)
    return arguments if isinstance(arguments, str) else ""
