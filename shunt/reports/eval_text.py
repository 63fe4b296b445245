"""An eval's report as tables and sentences, for a terminal or a page."""

from collections import Counter
from collections.abc import Iterator

from shunt.amounts import counted, dollars, duration, percent
from shunt.reports.estimate_text import difference_cells, ratio_cells
from shunt.reports.evals import ArmReport, EvalReport

_NAMED = 5


def arm_rows(report: EvalReport) -> list[tuple[str, ...]]:
    """The headings come first."""
    rows = [("arm", "solved", "", "cost", "per solved", "turns", "time")]
    rows += map(_arm_row, report.arms)
    has_turns = any(arm.mean_turns is not None for arm in report.arms)
    return [row if has_turns else row[:-2] for row in rows]


def difference_rows(report: EvalReport) -> list[tuple[str, ...]]:
    """Each arm against the baseline, after the headings. Empty if there is only one arm."""
    compared = [
        (arm.arm, f"{it.tasks:,}", *difference_cells(it.solved), *ratio_cells(it.cost))
        for arm in report.arms
        if (it := arm.versus_baseline)
    ]
    return [("arm", "tasks", "solved", "95%", "cost", "95%"), *compared] if compared else []


def _arm_row(arm: ArmReport) -> tuple[str, str, str, str, str, str, str]:
    return (
        arm.arm,
        f"{arm.solved:,}/{len(arm.runs):,}",
        percent(arm.solved / len(arm.runs) if arm.runs else None),
        dollars(arm.cost_usd) + ("+?" if arm.missing_costs and arm.cost_usd is not None else ""),
        "-" if arm.cost_per_solved_usd is None else dollars(arm.cost_per_solved_usd),
        "-" if arm.mean_turns is None else f"{arm.mean_turns:.1f}",
        "-" if arm.mean_seconds is None else duration(arm.mean_seconds),
    )


def notes(report: EvalReport) -> Iterator[str]:
    for arm in report.arms:
        if missing := arm.missing_costs:
            more = f" and {len(missing) - _NAMED:,} more" if missing[_NAMED:] else ""
            yield (
                f"The cost of {arm.arm} is missing for {', '.join(missing[:_NAMED])}{more}. "
                + _known_costs_ratio(arm, report)
            )
        for reason, count in Counter(run.reason for run in arm.errors).most_common(_NAMED):
            yield f"Not counted for {arm.arm}: {counted(count, 'run')} in which {reason}."
        if unserved := sum(run.turns == 0 for run in arm.runs):
            yield f"In {counted(unserved, 'run')} of {arm.arm}, no model answered through shunt."
    if any(arm.versus_baseline and arm.versus_baseline.is_borderline for arm in report.arms):
        yield (
            "A verdict is stricter than an interval, since of several 95% intervals one may well "
            "be wrong."
        )
    if report.spent_usd is not None:
        yield (
            f"Spent in all: {dollars(report.spent_usd)} at list prices. "
            "Turns and time are means for a run."
        )


def _known_costs_ratio(arm: ArmReport, report: EvalReport) -> str:
    """Why the cost ratio is not that of the first table's two totals."""
    paired = "A cost ratio leaves such a task out of both arms"
    baseline = next(each for each in report.arms if each.arm == report.baseline)
    if arm is baseline or not (arm.cost_usd and baseline.cost_usd):
        return f"{paired}."
    return f"{paired}; that of the known totals is {arm.cost_usd / baseline.cost_usd:.2f}x."
