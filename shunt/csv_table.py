"""Reading a CSV file as a script or a spreadsheet saves it, and writing cells safely."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from shunt.failure import Failure

MAX_BYTES = 100_000_000
_DELIMITERS = ",;\t|"
_FORMULA_STARTS = ("=", "+", "-", "@")
_FORMULA_QUOTE = re.compile(rf"""(?<![^;])'(?=[ "]*[{re.escape("".join(_FORMULA_STARTS))}])""")
_SOLVED_WORDS = ("true", "yes", "y", "pass", "passed", "solved")
_FAILED_WORDS = ("false", "no", "n", "fail", "failed", "unsolved")

# A line number, and the cells of the row that starts there.
NumberedRow = tuple[int, list[str]]


class CsvError(Failure):
    """A table cannot be used. The text names the line, and the caller adds the file."""


def read_rows(path: Path, column: str) -> Iterator[NumberedRow]:
    """The header and the rows under it, or nothing if no row is a header.

    The header is the first row that has `column` among other cells. It shows which delimiter the
    file uses, and any title above it is left out.
    """
    text, headers = _read_text(path), []
    for delimiter in _DELIMITERS:
        with suppress(CsvError):  # A wrong delimiter makes good quoting look broken.
            for line, cells in _rows(text, delimiter):
                if len(cells) > 1 and column in map(str.lower, cells):
                    headers.append((line, delimiter))
                    break
    if headers:
        header_line, delimiter = min(headers)
        yield from (row for row in _rows(text, delimiter) if row[0] >= header_line)


def read_records(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its cells by lower-case column name. `columns` are required."""
    rows = read_rows(path, columns[0])
    header_line, header = next(rows, (0, []))
    names = [cell.lower() for cell in header]
    if not set(columns) <= set(names):
        listed = ", ".join(f"`{name}`" for name in columns[:-1])
        raise CsvError(
            f"there is no header with the columns {listed} and `{columns[-1]}`. "
            f"Start the table with the line: {','.join(columns)}"
        )
    for name in columns:
        if names.count(name) > 1:
            raise CsvError(f"line {header_line}: two columns are named {name!r}. Rename one.")
    for line, cells in rows:
        # The cells have shifted, so each may be under another's column.
        if any(cells[len(names) :]):
            raise CsvError(
                f"line {line}: there are more cells than columns. "
                'Put a cell that holds the delimiter in "quotes".'
            )
        yield line, dict(zip(names, cells + [""] * len(names), strict=False))


def is_solved(line: int, cell: str) -> bool:
    word, number = cell.lower(), share_in(cell)
    if word in _SOLVED_WORDS or number == 1:
        return True
    if word in _FAILED_WORDS or number == 0:
        return False
    found = f"is {cell[:40]!r}" if cell else "is empty"
    raise CsvError(
        f"line {line}: `solved` {found}. Write 1 or 0, true or false, yes or no; or delete the row."
    )


def share_in(cell: str) -> float | None:
    """A number from 0 to 1, or a percentage. None for anything else."""
    with suppress(ValueError):
        # Such a number needs no thousands separator, so a comma is a decimal mark.
        number = float(cell.removesuffix("%").replace(",", "."))
        share = number / 100 if cell.endswith("%") else number
        if 0 <= share <= 1:
            return share
    return None


def safe_cell(value: object) -> object:
    """Escapes text that a spreadsheet would run as a formula, or a terminal as a control code."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        return value
    if not value.isprintable():
        value = "".join(char if char.isprintable() else " " for char in value)
    # The usual case, of which an export has millions.
    if ";" not in value:
        return _without_formula(value)
    # Some locales split cells at semicolons.
    return ";".join(map(_without_formula, value.split(";")))


def _without_formula(text: str) -> str:
    return f"'{text}" if text.lstrip(' "').startswith(_FORMULA_STARTS) else text


def unquoted_cell(cell: str) -> str:
    """Removes the apostrophes that `safe_cell` puts before a formula."""
    return _FORMULA_QUOTE.sub("", cell) if "'" in cell else cell


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise CsvError(f"over the limit of {MAX_BYTES // 10**6} MB. Use a sample of it.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CsvError(f"{error.strerror}. Name a CSV file that you can read.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CsvError(f'line {line}: not UTF-8 text. Save it as "CSV UTF-8".') from None


def _rows(text: str, delimiter: str) -> Iterator[NumberedRow]:
    """The rows that are not empty."""
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield line, stripped
            line = reader.line_num + 1
    except csv.Error as error:
        raise CsvError(
            f"line {line}: broken quoting ({error}). "
            'Put the whole cell in "quotes", and double each quote inside it.'
        ) from None
