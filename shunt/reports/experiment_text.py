"""A comparison of an experiment's arms as tables and sentences, for a terminal or a page."""

from collections.abc import Callable, Iterator

from shunt import amounts
from shunt.reports import experiments
from shunt.reports.estimate_text import difference_cells, ratio_cells
from shunt.reports.experiments import RATES, Arm, Comparison, Verdict
from shunt.reports.intervals import MIN_SESSIONS

METHOD = (
    "The three rates are proxies for quality: nobody checked the work. Intervals are 95%, and "
    "resample sessions. A * marks a difference that holds up although six figures are compared."
)
_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "cost_usd": ("Cost per task", lambda usd: amounts.dollars(usd, amounts.comparable_digits(usd))),
    "turns": ("Turns per task", "{:,.1f}".format),
    "seconds": ("Model time per task", "{:,.1f}s".format),
    "corrected": ("Corrected next", amounts.percent),
    "interrupted": ("Interrupted", amounts.percent),
    "check_failing": ("Last check failing", amounts.percent),
}
_DEVIATIONS = {
    "forced": "Forced",
    "capped": "Downgraded by a cap",
    "refused": "Refused by a cap",
    "fallback": "Fell back",
    "other_model": "Asked for another id",
}


def conclusion(result: Comparison) -> str:
    return f"{_verdict(result)} {_sessions_needed(result)}"


def measured(result: Comparison) -> str:
    """For a comparison that has a verdict."""
    sessions = amounts.counted(sum(len(arm.sessions) for arm in result.arms), "session")
    return f"{_saving(result)}, over the {sessions} of the experiment {result.name}."


def without_deviations(result: Comparison) -> str:
    ratio = " ".join(ratio_cells(result.cost_ratio_without_deviations)).strip()
    return f"Those sessions count above. Without them, the cost ratio is {ratio}."


def _saving(result: Comparison) -> str:
    """The result on cost, with its interval."""
    tested, control, (saved, least, most, _) = result.tested.id, result.control.id, result.saving
    none = f"no difference in cost per task is shown between {tested} and {control}"
    if saved is None or least is None or most is None:
        return none
    if result.verdict is Verdict.NO_DIFFERENCE:
        close = ", too close to zero when several figures are compared" if least * most > 0 else ""
        return f"{none} (95% interval: {_more_or_less(most)} to {_more_or_less(least)}{close})"
    low, high = sorted((abs(least), abs(most)))
    return (
        f"{tested} costs {_more_or_less(saved)} per task than {control} "
        f"(95% interval: {low:.0%} to {high:.0%})"
    )


def _more_or_less(saved: float) -> str:
    return f"{abs(saved):.0%} {'more' if saved < 0 else 'less'}"


def figure_rows(result: Comparison) -> Iterator[tuple[str, ...]]:
    yield "", "tested", "control", "difference", "interval", ""
    yield "Sessions", *(f"{len(arm.sessions):,}" for arm in result.arms), "", "", ""
    yield "Tasks", *(f"{arm.total('tasks'):,.0f}" for arm in result.arms), "", "", ""
    for field, (label, written) in _FIGURES.items():
        means = (arm.per_task(field) for arm in result.arms)
        figure = result.versus_control(field)
        yield (
            label,
            *("-" if mean is None else written(mean) for mean in means),
            *(difference_cells if field in RATES else ratio_cells)(figure),
            "*" if result.shows(figure) else "",
        )


def deviation_rows(result: Comparison) -> Iterator[tuple[str, ...]]:
    yield "Turns not served as assigned", "tested", "control"
    for field, label in _DEVIATIONS.items():
        yield label, *(_turns_and_sessions(arm, field) for arm in result.arms)


def _turns_and_sessions(arm: Arm, field: str) -> str:
    sessions = arm.sessions_with(field)
    return f"{arm.total(field):,.0f} in {amounts.counted(sessions, 'session')}" if sessions else "0"


def _verdict(result: Comparison) -> str:
    match result.verdict:
        case Verdict.TOO_FEW:
            return f"No verdict yet: each arm needs at least {MIN_SESSIONS} sessions."
        case Verdict.ARM_CHANGED:
            return (
                "No verdict: an arm's id changed under this name. Use --since to start after the "
                "change, or give the experiment a new name."
            )
        case Verdict.DISTURBED:
            return (
                f"No verdict: {result.disturbed_share:.0%} of an arm's sessions were not served as "
                "assigned, had unpriced calls or changed arms. "
                f"The limit is {experiments.MAX_DISTURBED_SHARE:.0%}."
            )
        case Verdict.DISAGREE:
            return (
                "No verdict: the answer on cost changes when the sessions that were not served "
                "as assigned are left out."
            )
    return f"Verdict: {_saving(result)}."


def _sessions_needed(result: Comparison) -> str:
    goal = f"to detect a {experiments.DETECTABLE_DIFFERENCE:.0%} difference in cost"
    if (more := result.more_sessions_needed) is None:
        return f"It is too early to say how many sessions it takes {goal}."
    if more:
        return f"It would take about {amounts.counted(more, 'more session')} {goal}."
    return f"There are enough sessions {goal}."


def left_out(result: Comparison) -> Iterator[str]:
    for arm in result.arms:
        if sessions := arm.sessions_with("unpriced_calls"):
            unpriced = amounts.counted(int(arm.total("unpriced_calls")), "call")
            yield (
                f"The cost of {arm.id} leaves out {amounts.counted(sessions, 'session')}, with "
                f"{unpriced} that had no price. Set [models.price] to price future calls."
            )
    if mixed := result.sessions_in_both_arms:
        yield (
            f"Left out: {amounts.counted(mixed, 'session')} seen in both arms, as happens when "
            "the share is changed."
        )
    if result.tasks_cut:
        yield f"Left out: {amounts.counted(result.tasks_cut, 'task')} that began before --since."
