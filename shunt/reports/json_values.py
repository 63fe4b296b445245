"""Reports as JSON, for the daemon to send and a command to read.

msgspec would write a named tuple as an array, and is too slow to import for the status line.
"""

from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple, TypeVar

from shunt.wire.json_type import Json

R = TypeVar("R", bound=NamedTuple)


def as_json(value: Any) -> Any:
    """Each named tuple and dataclass becomes an object."""
    if isinstance(value, list):
        return list(map(as_json, value))
    if isinstance(value, tuple):
        named: Any = value
        return dict(zip(named._fields, map(as_json, value), strict=True))
    if is_dataclass(value):
        return {field.name: as_json(getattr(value, field.name)) for field in fields(value)}
    return value


def from_json(shape: type[R], document: Json, **converted: object) -> R:
    """Fields that only a newer daemon knows are left out. `converted` replaces the nested ones."""
    build: Any = shape
    known = {name: document[name] for name in build._fields if name in document}
    result: R = build(**known | converted)
    return result
