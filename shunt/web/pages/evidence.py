"""Experiments and evals: cost against results, with intervals and the verdict."""

from itertools import count
from string import ascii_uppercase

from markupsafe import Markup

from shunt.reports.evals import EvalReport
from shunt.reports.experiments import Comparison
from shunt.reports.intervals import Estimate
from shunt.web import charts
from shunt.web.rendering import render
from shunt.web.site import Evidence

MAX_EXPERIMENTS = 10


def evidence(found: Evidence, period: str = "") -> Markup:
    """`period` says which tasks the comparisons cover, unless that is all of them."""
    return render(
        "evidence",
        evidence=found,
        period=period,
        letters=_letters,
        eval_chart=_eval_chart,
        experiment_chart=_experiment_chart,
    )


def _letters(report: EvalReport) -> dict[str, str]:
    """What stands for each arm in the chart, where a whole id would not fit."""
    marks = (letter * size for size in count(1) for letter in ascii_uppercase)
    return {arm.arm: next(marks) for arm in report.arms}


def _eval_chart(report: EvalReport) -> Markup:
    letters = _letters(report)
    points = [
        charts.Point(letters[arm.arm], it.cost, it.solved)
        for arm in report.arms
        if (it := arm.versus_baseline)
    ]
    return charts.trade_off_chart(points, letters[report.baseline], "Tasks solved, in points")


def _experiment_chart(result: Comparison) -> Markup:
    """No one checks a live task, so "not corrected by the next prompt" stands in for solved."""
    gain, high, low = (None if x is None else -x for x in result.versus_control("corrected")[:3])
    point = charts.Point("tested", result.cost_ratio, Estimate(gain, low, high))
    return charts.trade_off_chart([point], "control", "Tasks not corrected, in points")
