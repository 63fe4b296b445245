"""Reading and validating the files that `shunt import` takes: exports, and ledgers."""

import csv
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar, get_type_hints

import msgspec
from msgspec import Meta

from shunt.csv_table import unquoted_cell
from shunt.failure import Failure
from shunt.store import migrations
from shunt.store.schema import LedgerRow, RefusalRow

# A row of either of the ledger's tables that an import fills.
TableRow = LedgerRow | RefusalRow
TABLES: dict[str, type[TableRow]] = {"calls": LedgerRow, "refusals": RefusalRow}
_R = TypeVar("_R", LedgerRow, RefusalRow)

_SQLITE_HEADER = b"SQLite format 3\0"
_MAX_LINE_BYTES = 1024 * 1024
_JSON_OBJECT = msgspec.json.Decoder(dict[str, Any])
_NOT_AN_EXPORT = "name a file from `shunt export`, or a ledger.db"
# The bounds also keep out NaN and infinity, either of which would spoil every total.
_Count = Annotated[int, Meta(ge=0, le=2**32)]
_Amount = Annotated[float, Meta(ge=0, le=1e15)]
_BOUNDED: dict[object, object] = {
    int: _Count,
    int | None: _Count | None,
    float | None: _Amount | None,
    # Until the year 9999, beyond which there is no date to show.
    "time": Annotated[float, Meta(ge=0, lt=253_370_764_800)],
    "total_ms": _Amount,
    # A JSON object, whose end the ledger may have cut off.
    "signals": Annotated[str, Meta(pattern=r"^\{")] | None,
}


class _Invalid(Exception):
    """What is wrong with one row or line. The reader adds where it is."""


class _Validator(Generic[_R]):
    """Makes rows of one type from their fields, with the defaults for those of later formats."""

    def __init__(self, row_type: type[_R]) -> None:
        self._row_type: type[_R] = row_type
        defaults = row_type._field_defaults
        fields: list[Any] = [
            (
                name,
                _BOUNDED.get(name) or _BOUNDED.get(kind, kind),
                defaults.get(name, msgspec.NODEFAULT),
            )
            for name, kind in get_type_hints(row_type).items()
        ]
        self._struct = msgspec.defstruct("Row", fields, forbid_unknown_fields=True)

    def __call__(self, fields: dict[str, Any]) -> _R:
        try:
            checked = msgspec.convert(fields, self._struct, strict=False)
        except msgspec.ValidationError as error:
            raise _Invalid(_reworded(str(error))) from None
        return self._row_type._make(msgspec.structs.astuple(checked))


_to_call, _to_refusal = _Validator(LedgerRow), _Validator(RefusalRow)
# In CSV, an empty cell is null in every other column.
_REQUIRED_TEXT = {name for name, kind in get_type_hints(LedgerRow).items() if kind is str}


def columns_of(table: str) -> str:
    return ", ".join(TABLES[table]._fields)


def read_rows(path: Path) -> Iterator[TableRow]:
    """Goes by the file's content, not by its name. Raises `Failure` or `OSError`."""
    with path.open("rb") as file:
        if not file.peek().startswith(_SQLITE_HEADER):
            yield from _read_export(path, file)
            return
    yield from _read_ledger(path)


def _read_ledger(path: Path) -> Iterator[TableRow]:
    try:
        with closing(_open_ledger(path)) as ledger:
            for table, validate in (("calls", _to_call), ("refusals", _to_refusal)):
                rows = ledger.execute(f"SELECT {columns_of(table)} FROM {table}")
                for number, values in enumerate(rows, 1):
                    try:
                        yield validate(dict(zip(TABLES[table]._fields, values, strict=True)))
                    except _Invalid as error:
                        raise Failure(f"{path}, row {number} of `{table}`: {error}") from None
    except sqlite3.Error as error:
        raise Failure(f"cannot read {path} as a ledger: {error}") from None


def _open_ledger(path: Path) -> sqlite3.Connection:
    real = path.resolve()
    # With no write-ahead log, no daemon has it open. `immutable` then needs no writable folder.
    mode = "mode=ro" if Path(f"{real}-wal").exists() else "immutable=1"
    ledger = sqlite3.connect(f"{real.as_uri()}?{mode}", uri=True)
    try:
        ledger.execute("BEGIN")
        ledger.execute("SELECT 1 FROM calls LIMIT 1")
        migrations.view_as_current(ledger, migrations.version_of(ledger), None)
    except sqlite3.Error:
        ledger.close()
        raise
    return ledger


def _read_export(path: Path, file: BufferedReader) -> Iterator[LedgerRow]:
    lines = _Lines(file)
    try:
        if first := next(filter(str.strip, lines), None):
            parse = _parse_json_lines if first.lstrip().startswith("{") else _parse_csv
            for fields in parse(chain([first], lines)):
                yield _to_call(fields | {"time": _unix_time(fields.get("time"))})
    except _Invalid as error:
        raise Failure(f"{path}, line {lines.number}: {error}") from None


class _Lines(Iterator[str]):
    """A file's lines, with the number of the latest."""

    def __init__(self, file: BufferedReader) -> None:
        self._file = file
        self.number = 0

    def __next__(self) -> str:
        if not (line := self._file.readline(_MAX_LINE_BYTES)):
            raise StopIteration
        self.number += 1
        if len(line) == _MAX_LINE_BYTES:
            raise _Invalid(f"it is over 1 MiB long; {_NOT_AN_EXPORT}")
        try:
            return line.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise _Invalid(f"it is not UTF-8 text; {_NOT_AN_EXPORT}") from None


def _parse_json_lines(lines: Iterator[str]) -> Iterator[dict[str, Any]]:
    for line in filter(str.strip, lines):
        try:
            fields = _JSON_OBJECT.decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            raise _Invalid(f"it is cut short, or is not one JSON object ({error})") from None
        if isinstance(signals := fields.get("signals"), dict):
            fields["signals"] = msgspec.json.encode(signals).decode()
        yield fields


def _parse_csv(lines: Iterator[str]) -> Iterator[dict[str, Any]]:
    rows = (cells for cells in csv.reader(_whole(lines), strict=True) if "".join(cells).strip())
    try:
        header = next(rows, [])
        if "time" not in header or len(set(header)) < len(header):
            fix = "a CSV export starts with its columns' names, each once, between commas"
            raise _Invalid(f"it is neither a JSON object nor a header; {fix}")
        for cells in rows:
            # As where several exports were joined.
            if cells == header:
                continue
            if len(cells) != len(header):
                raise _Invalid(f"it has {len(cells)} cells, but the header has {len(header)}")
            yield {
                name: unquoted_cell(cell) if cell or name in _REQUIRED_TEXT else None
                for name, cell in zip(header, cells, strict=True)
            }
    except csv.Error as error:
        raise _Invalid(f"it is cut short, or is not valid CSV ({error})") from None


def _whole(lines: Iterator[str]) -> Iterator[str]:
    """A CSV line that is cut within its last cell would otherwise pass."""
    for line in lines:
        if line.strip() and not line.endswith("\n"):
            raise _Invalid("it has no line feed, so it may be cut short; if it is whole, add one")
        yield line


def _unix_time(text: object) -> float:
    try:
        if isinstance(text, str) and (time := datetime.fromisoformat(text)).tzinfo:
            return time.timestamp()
    except ValueError:
        pass
    raise _Invalid("`time` must be a date and time with its zone, as 2026-01-31T12:00:00.000+00:00")


def _reworded(message: str) -> str:
    """msgspec's message, with the field first."""
    if found := re.fullmatch(r"(.*) - at `\$\.(\w+)`", message, re.DOTALL):
        return f"`{found[2]}` is not valid: {found[1][:200]}"
    if field := re.fullmatch(r"Object contains unknown field (.*)", message, re.DOTALL):
        return f"{field[1][:100]} is no column of the ledger; remove it, or upgrade shunt"
    return message.replace("Object missing required field", "it lacks")
