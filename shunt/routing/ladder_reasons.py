"""The ladder's evidence in words. Reasons are stored, so they hold labels and numbers only."""

from shunt.features.call_kinds import Check
from shunt.features.struggle import FailingCheck, Sign, Struggle
from shunt.labels import Source
from shunt.routing.ladder_progress import Changes
from shunt.routing.payback import Payback


def of_struggle(struggle: Struggle) -> str:
    """The reason for a climb, from the strongest sign of struggle."""
    signs = struggle.signs
    match max(signs, key=signs.__getitem__):
        case Sign.FAILING_CHECK if worst := struggle.worst_check:
            return _of_check(worst)
        case Sign.SAME_ERROR if struggle.same_errors > 1:
            return f"The same error has come {struggle.same_errors} times"
        case Sign.FAILURES_IN_A_ROW if struggle.failures_in_a_row > 1:
            return f"{struggle.failures_in_a_row} calls in a row have failed"
    work = f"{struggle.written / 1000:.0f} KB of commands and edits"
    if not struggle.failures:
        return f"The task is unfinished after {work}"
    calls = "1 failed call" if struggle.failures == 1 else f"{struggle.failures} failed calls"
    return f"The task is unfinished after {calls} and {work}"


def of_routine(struggle: Struggle) -> str:
    if (worst := struggle.worst_check) and worst.times:
        return f"{_of_check(worst)}; not enough to climb"
    return "Routine work, with no reason to climb"


def arithmetic(struggle: Struggle, patience: float) -> str:
    signs = (f"{s.name.lower().replace('_', ' ')} {v:.2f}" for s, v in struggle.signs.items())
    return f"struggle = max({', '.join(signs)}); it climbs at {patience:g}"


def of_staying(struggle: Struggle, climbed: Source | None) -> str:
    if struggle.failing:
        return f"{check_name(struggle.failing[-1].check)} is still failing"
    if climbed is Source.CORRECTION:
        return "this task began with a correction"
    return "the agent has struggled with this task"


def of_descent(changes: Changes, cost: Payback) -> str:
    if changes.compacted:
        return "The session was compacted, so coming down loses no cache"
    if changes.new_task:
        occasion = "A new task begins"
    elif changes.plan_ended:
        occasion = "Planning is over"
    else:
        occasion = f"{changes.fixed.label} passes now" if changes.fixed else "No check is failing"
    return f"{occasion}, and {cost.reason}"


def check_name(check: Check) -> str:
    """Its label, for the middle of a sentence."""
    return check.label[0].lower() + check.label[1:]


def _of_check(failing: FailingCheck) -> str:
    how = "with the same error" if failing.same_error == failing.times else "in a row"
    times = f"{failing.times} times {how}" if failing.times > 1 else "once"
    return f"{failing.check.label} has failed {times}"
