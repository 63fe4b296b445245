"""`shunt eval report` on tables of runs."""

import csv
import io

import pytest

from tests.evaluation.project import by_arm
from tests.support.cli import shunt
from tests.support.shared import DATA, needs_shared

HEADER = ["task", "model", "solved", "cost_usd"]
ROWS = [
    *([f"t{n}", "large", 1, 1000 + n / 8] for n in range(30)),
    *([f"t{n}", "small", n % 2, 400 + n % 7 / 4 if n else None] for n in range(30)),
]


def table(rows, delimiter=",", solved=str, cost=str, header=HEADER):
    text = io.StringIO()
    cells = ([t, m, solved(s), "" if c is None else cost(c)] for t, m, s, c in rows)
    csv.writer(text, delimiter=delimiter).writerows([header, *cells])
    return text.getvalue()


@pytest.fixture
def report(tmp_path):
    def run(text, *options):
        (path := tmp_path / "runs.csv").write_bytes(
            text.encode() if isinstance(text, str) else text
        )
        return shunt("eval", "report", path, *options)

    return run


@needs_shared
def test_sonnet_costs_more_than_opus_on_swe_bench_and_solves_fewer():
    path, sonnet = DATA / "outcomes/swe-bench-costs.csv", "claude-sonnet-4-6"
    result = shunt("eval", "report", path, "--json")
    assert list(by_arm(result, "solved").values())[:2] == [419, 372]
    versus = by_arm(result, "versus_baseline")[sonnet]
    assert versus["cost_ratio"]["estimate"] == pytest.approx(1.38, abs=0.02)
    assert (versus["costs"], versus["solves"]) == ("more", "fewer")
    text = " ".join(shunt("eval", "report", path).out.split())
    assert f"The cost of {sonnet} is missing for sphinx-doc__sphinx-9229" in text
    assert "known totals is 1.38x" in text


def test_the_report_pairs_tasks_and_gives_a_verdict(report):
    result = report(table([*ROWS, ["unpaired", "small", 1, 90_000]]), "--json")
    assert by_arm(result, "runs") == {"large": 30, "small": 31}
    assert by_arm(result, "missing_costs") == {"large": [], "small": ["t0"]}
    versus = by_arm(result, "versus_baseline")["small"]
    assert (versus["tasks"], versus["solved_difference"]["estimate"]) == (30, -0.5)
    assert (
        result.json["verdict"] == "small costs 0.40 times as much as large, and solves fewer tasks."
    )
    swapped = report(table(ROWS), "--baseline", "small").out
    assert "large costs 2.50 times as much as small, and solves more tasks." in swapped
    assert 'did you mean "small"?' in report(table(ROWS), "--baseline", "smal").err


def test_a_cheaper_arm_is_not_called_as_good_for_lack_of_evidence(report):
    verdict = report(table([[t, m, 1, c] for t, m, _, c in ROWS]), "--json").json["verdict"]
    assert "cannot tell which solves more; it could be up to 9 points worse" in verdict


def test_repeats_of_a_task_are_no_more_evidence(report):
    few = [row for row in ROWS if int(row[0][1:]) < 9]
    once, often = (report(table(few * times), "--json") for times in (1, 8))
    assert by_arm(once, "versus_baseline") == by_arm(often, "versus_baseline")
    assert often.json["verdict"].startswith("No verdict")


def german(usd):
    return f"{usd:,.3f} $".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + table(ROWS, solved=lambda solved: str(bool(solved)).upper()) + ",,,\r\n\r\n",
        "sep=;\n" + table(ROWS, ";", cost=german),
        table(ROWS, cost=german, solved="{:.0%}".format),
        table(ROWS, "\t", cost="${:,.3f} ".format, header=["Task", "Model", " Solved", "COST_USD"]),
        table(ROWS, cost="{:.7E}".format, solved=float).replace(",\r\n", ",#N/A\r\n").strip(),
        table([ROWS[0], *ROWS[:0:-1]]),
    ],
    ids=["excel", "german", "quoted-commas", "currency", "scientific", "sorted"],
)
def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_report(report, saved):
    assert report(saved, "--json").json == report(table(ROWS), "--json").json


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "no header with the columns `task`, `model`, `solved` and `cost_usd`"),
        (table([]), "no rows under the header"),
        (table(ROWS) + "t31,small", "line 62: `solved` is empty"),
        (table(ROWS) + "t31,small,1,0,5", "line 62: there are more cells than columns"),
        (table(ROWS) + ",small,1,1", "line 62: `task` is empty"),
        (table([["t", "m", 1, -1]]), "line 2: `cost_usd` is '-1'"),
        (table([["t", "m", 1, "inf"]]), "line 2: `cost_usd` is 'inf'"),
        (table([["t", f"m{n}", 1, 1] for n in range(101)]), "the limit is 100"),
        (table(ROWS).encode("utf-16"), "not UTF-8 text"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_wrong_table_gets_a_clear_error(report, text, said):
    result = report(text)
    assert result.code == 1 and said in result.err


@pytest.mark.parametrize("costs", [(0, 0), (0, 1), (1, 0), (None, 1), (1, None)])
def test_free_and_unpriced_arms_are_reported(report, costs):
    rows = [[f"t{n}", f"\x1b[2J{arm}", 0, usd] for n in range(12) for arm, usd in enumerate(costs)]
    ratio = report(table(rows), "--json").json["arms"][1]["versus_baseline"]["cost_ratio"]
    assert ratio["estimate"] == (0 if costs == (1, 0) else None)
    assert (result := report(table(rows))).code == 0 and "\x1b" not in result.out


def test_results_that_are_missing_or_newer_are_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "no results in shunt-eval.results.jsonl" in shunt("eval", "report").err
    (tmp_path / "shunt-eval.results.jsonl").write_text('{"type": "plan", "format": 2}\n')
    assert "a newer shunt wrote" in shunt("eval", "report").err
