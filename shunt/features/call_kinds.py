"""The kinds of work that a tool call can do, and what identifies a check."""

import zlib
from enum import StrEnum
from typing import NamedTuple

_PIECE_CHARS = 1024 * 1024


class CallKind(StrEnum):
    READ = "read"
    EDIT = "edit"
    PLAN = "plan"
    # Runs tests, a build, a type checker or a linter.
    CHECK = "check"
    OTHER = "other"


class Check(NamedTuple):
    # Can begin a sentence. It is stored, so it never holds the user's text.
    label: str
    # Checksums, widest first: the program alone, then with each longer prefix of its target.
    # The last one identifies the check.
    scopes: tuple[int, ...]


def kinds_by_name(**names_by_kind: str) -> dict[str, CallKind]:
    """For writing tables, as in `kinds_by_name(read="cat ls", edit="mv")`."""
    return {n: CallKind(kind) for kind, names in names_by_kind.items() for n in names.split()}


def checksum(text: str, start: int = 0) -> int:
    # In pieces, since encoding takes up to four bytes a character while it runs.
    for at in range(0, len(text), _PIECE_CHARS):
        start = zlib.crc32(text[at : at + _PIECE_CHARS].encode(errors="replace"), start)
    return start
