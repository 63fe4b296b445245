"""`[models.router]` and `[models.subagents]`: one table class per algorithm."""

from collections.abc import Iterable
from typing import get_args

from shunt.config.problems import Problem, error, suggest
from shunt.config.routers.base import RouterSection
from shunt.config.section import read


def read_router(
    table: object, known: Iterable[type[RouterSection]], *, overlay: bool
) -> tuple[RouterSection | None, list[Problem]]:
    """Reads the table as the class in `known` that its `type` and `mode` name."""
    if not isinstance(table, dict):
        return None, [error("", "must be a table")]
    # Another package's router keeps its type, even if a built-in one takes that name later.
    named = {(_literal(c, "type"), _literal(c, "mode"), c.is_overlay): c for c in known}
    candidates = [each for each in named.values() if each.is_overlay == overlay]
    for key in ("type", "mode"):
        if len(candidates) == 1:
            break
        valid = dict.fromkeys(_literal(each, key) for each in candidates)
        given = table.get(key)
        candidates = [each for each in candidates if _literal(each, key) == given]
        if given is None:
            return None, [error(key, f"is required; {suggest('', valid)}")]
        if not candidates:
            return None, [error(key, f'unknown {key} "{given}"; {suggest(given, valid)}')]
    return read(candidates[0], table)


def _literal(section: type[RouterSection], key: str) -> str:
    field = section.model_fields.get(key)
    return str(next(iter(get_args(field.annotation)), "")) if field else ""
