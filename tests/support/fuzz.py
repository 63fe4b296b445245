"""Helpers for the costly property tests. Mark each test that uses `examples` as `fuzz`."""

from hypothesis import settings


def examples(count):
    """All of them under `make test-real`, and otherwise a third."""
    return count if settings.get_current_profile_name() == "thorough" else count // 3


def places(value):
    """Every list and dict within a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])
