"""Tool names and call ids that every API accepts."""

import hashlib
import re
from collections.abc import Callable
from functools import partial

_MAX_NAME = 64
_NOT_IN_NAMES = re.compile(r"[^a-zA-Z0-9_-]")


def short_hash(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def valid_name(name: str) -> str:
    """`name` if it is valid; otherwise a cleaned form, with a hash that keeps it unique."""
    if 0 < len(name) <= _MAX_NAME and not _NOT_IN_NAMES.search(name):
        return name
    return f"{_NOT_IN_NAMES.sub('_', name)[: _MAX_NAME - 9]}_{short_hash(name, 8)}"


class CallIds:
    """Hands out unique call ids. Each depends only on earlier ones, so the prefix stays stable."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def claim(self, wanted: str, max_length: int | None = None) -> str:
        """`wanted`, or a replacement if that is empty, too long or taken."""
        if not wanted or wanted in self._taken or len(wanted) > (max_length or len(wanted)):
            wanted = "call_" + short_hash(f"{len(self._taken)} {wanted}", 24)
        self._taken.add(wanted)
        return wanted


class CallIdMap:
    """Renames calls and their results alike. Calls that share an id get their results in order."""

    def __init__(self, rename: Callable[[str], str]) -> None:
        self._rename = rename
        self._awaiting_result: dict[str, list[str]] = {}

    @classmethod
    def valid(cls, max_length: int | None) -> "CallIdMap":
        """Replaces the ids that one server made and another would refuse."""
        return cls(partial(CallIds().claim, max_length=max_length))

    def call(self, given: str) -> str:
        fresh = self._rename(given)
        self._awaiting_result.setdefault(given, []).append(fresh)
        return fresh

    def result(self, given: str) -> str:
        waiting = self._awaiting_result.get(given)
        return waiting.pop(0) if waiting else given
