"""Ledger rows as JSON Lines and CSV.

The text is what the `json` and `csv` modules would write. Making it a column of a batch at a time
is several times as fast: most columns have few distinct values, and msgspec does the rest in bulk.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from types import NoneType
from typing import Any, NamedTuple

import msgspec

from shunt.csv_table import safe_cell
from shunt.store.schema import BOOLEAN_COLUMNS, LedgerRow

# With longer texts, the allocator gives memory back and asks for it again on every batch.
BATCH_ROWS = 100

_ENCODER, _DECODER = msgspec.json.Encoder(), msgspec.json.Decoder()
_EXPONENT = re.compile(r"e[-+\d]")

# From a column's values to its cells.
_Column = Callable[[Sequence[Any]], list[str]]


class ExportFormat(NamedTuple):
    header: str
    # What comes before each of a line's cells, and after the last.
    openings: Sequence[str]
    ending: str
    cell: Callable[[Any], str]
    # By name, the columns whose values are not simply given to `cell`.
    special: Mapping[str, _Column]

    def text_of(self, rows: Sequence[LedgerRow]) -> str:
        """The lines for one or more rows."""
        # What all lines share, with a gap for each column that varies. Fewer pieces join faster.
        line, varying = [""], []
        columns = zip(LedgerRow._fields, self.openings, zip(*rows, strict=True), strict=True)
        for name, opening, values in columns:
            line[-1] += opening
            cells = self._cells(name, values[:1] if _is_constant(values) else values)
            if len(cells) == 1:
                line[-1] += cells[0]
            else:
                line += ["", ""]
                varying.append(cells)
        line[-1] += self.ending
        pieces = line * len(rows)
        for at, cells in enumerate(varying):
            pieces[2 * at + 1 :: len(line)] = cells
        return "".join(pieces)

    def _cells(self, name: str, values: Sequence[Any]) -> list[str]:
        if column := self.special.get(name):
            return column(values)
        distinct = set(values)
        if name in BOOLEAN_COLUMNS:
            cells = {flag: self.cell(flag if flag is None else bool(flag)) for flag in distinct}
        elif (kinds := set(map(type, distinct))) <= {str, NoneType}:
            cells = {text: self.cell(text) for text in distinct}
        elif kinds <= {int, float, NoneType}:
            return _numbers(values, self.cell)
        else:
            return list(map(self.cell, values))
        return list(map(cells.__getitem__, values))


def in_batches(rows: Iterable[LedgerRow]) -> Iterator[list[LedgerRow]]:
    remaining = iter(rows)
    while batch := list(islice(remaining, BATCH_ROWS)):
        yield batch


def parse_signals(text: str | None) -> dict[str, Any] | None:
    try:
        signals: dict[str, Any] | None = json.loads(text or "null")
    except (ValueError, RecursionError):  # The ledger truncates long values.
        return None
    return signals


def _is_constant(values: Sequence[object]) -> bool:
    # Equal numbers can differ in writing, as 1 and 1.0 do.
    return isinstance(values[0], str | None) and values.count(values[0]) == len(values)


def _times(times: Sequence[float], quote: str = "") -> list[str]:
    """In ISO 8601, to the millisecond. `isoformat` takes twice as long."""
    text = _ENCODER.encode([datetime.fromtimestamp(time, UTC) for time in times]).decode()
    # msgspec writes a whole second with no fraction.
    moments = text[2:-3].split('Z","')
    return [f"{quote}{(moment + '.000')[:23]}+00:00{quote}" for moment in moments]


def _numbers(numbers: Sequence[float | None], cell: Callable[[Any], str]) -> list[str]:
    text = _ENCODER.encode(numbers)[1:-1].decode()
    # msgspec writes an infinity as null too.
    if "null" in text and text.count("null") != numbers.count(None):
        return list(map(cell, numbers))
    cells = text.replace("null", cell(None)).split(",")
    if _has_plain_floats(text):
        return cells
    pairs = zip(numbers, cells, strict=True)
    return [each if not n or 1e-4 <= abs(n) < 1e16 else cell(n) for n, each in pairs]


def _has_plain_floats(text: str) -> bool:
    """Whether msgspec's JSON has no float so large or small that Python writes it differently."""
    return "0.0000" not in text and not _EXPONENT.search(text)


def _json_signals(texts: Sequence[str | None]) -> list[str]:
    distinct = [text for text in set(texts) if text]
    if _lack_only_spaces(distinct):
        cells = {text: msgspec.json.format(text, indent=0) for text in distinct}
    else:
        cells = {text: json.dumps(parse_signals(text)) for text in distinct}
    return [cells[text] if text else "null" for text in texts]


def _lack_only_spaces(documents: Sequence[str]) -> bool:
    """Whether `json` would change nothing else in them. A daemon stores them so."""
    with suppress(TypeError, ValueError, RecursionError):
        text = "\n".join(documents) + "\n"
        if text.isascii() and "\\" not in text and "\x7f" not in text and _has_plain_floats(text):
            values = _DECODER.decode_lines(text)
            return len(values) == len(documents) and _ENCODER.encode_lines(values).decode() == text
    return False


def _csv_cell(value: object) -> str:
    text = "" if value is None else str(safe_cell(value))
    # No line break is left in it.
    return '"' + text.replace('"', '""') + '"' if '"' in text or "," in text else text


JSONL = ExportFormat(
    header="",
    openings=[f'{", " if at else "{"}"{name}": ' for at, name in enumerate(LedgerRow._fields)],
    ending="}\n",
    cell=json.JSONEncoder().encode,
    special={"time": partial(_times, quote='"'), "signals": _json_signals},
)
CSV = ExportFormat(
    header=",".join(LedgerRow._fields) + "\n",
    openings=["," if at else "" for at in range(len(LedgerRow._fields))],
    ending="\n",
    cell=_csv_cell,
    special={"time": _times},
)
