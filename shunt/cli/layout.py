"""Fitting reports to the terminal's width, without cutting an id."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat

# A line of TOML that the user is meant to paste, so it is never wrapped.
_TOML_KEY = re.compile(r" +\w+ = ")


def clean(text: object) -> str:
    """One line with no control characters, and so no terminal escapes."""
    line = str(text)
    return line if line.isprintable() else "".join(c if c.isprintable() else "?" for c in line)


def width() -> int:
    return shutil.get_terminal_size().columns


def wrapped(text: str, first: str = "", rest: str | None = None) -> list[str]:
    """Wraps `text` after the label `first`. Later lines start with `rest`, or with spaces."""
    return textwrap.wrap(
        clean(text),
        width(),
        initial_indent=first,
        subsequent_indent=" " * len(first) if rest is None else rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def folded(lines: Iterable[str]) -> Iterator[str]:
    """Wraps each long line of a message, and keeps its indent."""
    for line in lines:
        if len(line) <= width() or _TOML_KEY.match(line):
            yield line
        else:
            indent = line.removesuffix(line.lstrip(" "))
            yield from wrapped(line.lstrip(" "), indent, f"{indent}  ")


def shortened(text: str, room: int) -> str:
    """The text, cut to at most `room` characters."""
    return text if len(text) <= room else text[: room - 3].rstrip() + "..." if room > 3 else ""


def columns(rows: Iterable[Sequence[object]], indent: str = "") -> list[str]:
    """The rows as lines, aligned. No cell is ever cut."""
    cells = [[clean(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def figures(rows: Sequence[Sequence[str]], notes: Sequence[str] = ()) -> Iterator[str]:
    """A table of names with right-aligned figures. A long name gets a line to itself.

    Each of the `notes` goes below the row with the same index.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][1:]
    room = width() - sum(widths) - 2 * len(widths)
    names = max((len(row[0]) for row in rows if len(row[0]) <= room), default=0)
    for (name, *cells), note in zip(rows, chain(notes, repeat("")), strict=False):
        if len(name) > names:
            yield name
            name = ""
        yield "  ".join([name.ljust(names), *map(str.rjust, cells, widths)]).rstrip()
        yield from wrapped(note, "  ") if note else ()
