import csv
import io
import json
import math
import subprocess
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunt.cli import stats
from shunt.csv_table import safe_cell
from shunt.store.export import CSV, JSONL, parse_signals
from shunt.store.schema import BOOLEAN_COLUMNS, LedgerRow
from tests.support.cli import PROGRAM, shunt
from tests.support.ledger import record, row


def exported(*options):
    return [json.loads(line) for line in shunt("export", *options).out.splitlines()]


def test_json_lines_hold_every_field_oldest_first():
    record(row(), old := row(time=1_767_225_600.5, flip=True, cost_usd=None))
    first, _ = exported()
    assert first == old._asdict() | {
        "time": "2026-01-01T00:00:00.500+00:00",
        "signals": {"severity": 0},
    }
    assert first["flip"] is True


def test_filters():
    record(row(time=1e9, model="old"), row(span_type="router.judge"), row(model="wanted"))
    assert [r["model"] for r in exported("--since", "1d", "--span-type", "turn")] == ["wanted"]
    assert shunt("export", "--span-type", "judge").code == 2


@pytest.mark.parametrize(
    ("model", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\t=1", "' =1"),
        ("a\r=1", "a =1"),
        ("a;=1", "a;'=1"),
        ('a,"b"-é', 'a,"b"-é'),
    ],
)
def test_a_csv_cell_is_never_a_formula(model, cell):
    record(row(model=model, cost_usd=None))
    (line,) = csv.DictReader(shunt("export", "--format", "csv").out.splitlines())
    assert (line["model"], line["cost_usd"], line["baseline_usd"]) == (cell, "", "3.0")


def assert_written_as_json_and_csv_would(rows):
    lines, table = "", io.StringIO()
    for each in rows:
        fields = each._asdict()
        fields |= {name: bool(fields[name]) for name in BOOLEAN_COLUMNS if fields[name] is not None}
        fields["time"] = datetime.fromtimestamp(each.time, UTC).isoformat(timespec="milliseconds")
        lines += json.dumps(fields | {"signals": parse_signals(each.signals)}) + "\n"
        csv.writer(table, lineterminator="\n").writerow(map(safe_cell, fields.values()))
    assert JSONL.text_of(rows) == lines
    assert CSV.text_of(rows) == table.getvalue()


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("time", [0, 1e9, 1e9 + 0.0005, 1e9 + 0.9999996, 1e9 + 0.12, 4e9 + 1e-6]),
        ("cost_usd", [0.0, -0.0, 1, 1.0, None, 1e-4, 9e-5, 1e-7, 10.00001, 1e15, 1e16, math.inf]),
        ("status", [200, None, 2**63 - 1, "-text"]),
        ("control", [None, 0, 1, 2, True]),
        ("reason", [None, "", "null", 'a "b", c', "é\U0001f600\x7f\\", "a\r\n=1", ' "=1;+2', "%s"]),
        ("signals", [None, "", "null", '{"a":1}', '{"a":[0.5,{}],"b":"c, d:"}', '{"a":1,"a":2}']),
        ("signals", ['{"a":1.50}', '{"a":1e-7}', '{"a":0.00001}', '{"a":1e16}', '{"a":NaN}', "-0"]),
        (
            "signals",
            ['{"é":1}', '{"\x7f":1}', '"\\/"', '{"a": 1}', '{"a":', "1}", "1\n2", "9" * 30],
        ),
    ],
)
def test_the_text_is_that_of_the_json_and_csv_modules(column, values):
    usual = row(signals='{"severity":0.0}')
    for pair in product(values, repeat=2):
        assert_written_as_json_and_csv_would([usual._replace(**{column: v}) for v in pair])


@pytest.mark.fuzz
@given(st.lists(st.tuples(st.floats(0, 4e9), st.floats(), st.text()), min_size=1, max_size=3))
def test_any_time_number_or_text_is_written_as_those_modules_would(cases):
    assert_written_as_json_and_csv_would(
        [
            row(time=time, cost_usd=number, reason=text, signals=f'{{"a":{number}}}')
            for time, number, text in cases
        ]
    )


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("out", "err", "shown"),
    [
        (io.StringIO, Terminal, "\r\x1b[KExported 5,000 rows, up to 2001-09-09\r\x1b[K"),
        (Terminal, Terminal, ""),
        (io.StringIO, io.StringIO, ""),
    ],
)
def test_progress_is_only_on_a_terminal_that_does_not_show_the_rows(monkeypatch, out, err, shown):
    monkeypatch.setattr(stats.queries, "rows", lambda *_: nullcontext([row(time=1e9)] * 5001))
    with redirect_stdout(out()) as data, redirect_stderr(err()) as screen:
        stats.export("csv")
    assert screen.getvalue() == shown
    assert len(data.getvalue().splitlines()) == 1 + 5001


def test_an_empty_ledger_gives_only_the_header():
    assert shunt("export", "--format", "csv").out == ",".join(LedgerRow._fields) + "\n"


def test_a_reader_that_leaves_early_causes_no_complaint():
    record(*[row()] * 1000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([PROGRAM, "export"], **pipes) as export:
        assert json.loads(export.stdout.readline())["model"] == "claude-auto"
        export.stdout.close()
        assert export.stderr.read() == b""
