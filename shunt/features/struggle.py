"""Struggle: how badly a task is going, as a number that reaches 1 when help is due."""

from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from shunt.features.call_kinds import Check
from shunt.features.call_report import CallReport
from shunt.features.conversation import FinishedCall
from shunt.features.outcomes import ToolOutcome
from shunt.features.shell.program_actions import TEST_SCRIPT

# The amount of each that alone gives a score of 1. docs/ladder.md says how they were chosen.
CHECK_FAILURES = 3
SAME_ERRORS = 4
FAILURES_IN_A_ROW = 5
FAILURES = 32
WRITTEN_BYTES = 45_000

# Writing one large file must not count as struggle.
_MAX_BYTES_PER_CALL = 4000
# Nor must a large feature, which is mostly written with tools other than the shell.
_OTHER_TOOLS_SHARE = 0.25
_MAX_FAILING = 8
_MAX_ERRORS = 16


class Sign(Enum):
    """The ways in which struggle shows. In a tie, the first is named."""

    FAILING_CHECK = auto()
    SAME_ERROR = auto()
    FAILURES_IN_A_ROW = auto()
    LONG_TASK = auto()


class FailingCheck(Struct, frozen=True):
    check: Check
    error: int
    # How often in a row it has failed, and how many of the last of those had this error.
    times: int = 0
    same_error: int = 0

    @property
    def score(self) -> float:
        # A script fails in new ways while the agent is still writing it.
        limit = FAILURES_IN_A_ROW if self.check.label == TEST_SCRIPT else CHECK_FAILURES
        return max(self.same_error / CHECK_FAILURES, self.times / limit)


class Struggle(Struct, frozen=True):
    """Holds numbers and labels only, since it is saved with the session."""

    failures: int = 0
    failures_in_a_row: int = 0
    written: int = 0
    # The checksums of the latest errors.
    errors: tuple[int, ...] = ()
    # The check that failed last comes last.
    failing: tuple[FailingCheck, ...] = ()

    @classmethod
    def carrying(cls, failed: CallReport | None) -> "Struggle":
        """A task begins with no struggle, but the check that ended the last one may still fail."""
        if failed and failed.check:
            return cls(failing=(FailingCheck(failed.check, failed.error),))
        return cls()

    @property
    def worst_check(self) -> FailingCheck | None:
        return max(reversed(self.failing), key=lambda failing: failing.score, default=None)

    @property
    def same_errors(self) -> int:
        """How often the commonest error has occurred."""
        return max(map(self.errors.count, self.errors), default=0)

    @property
    def signs(self) -> dict[Sign, float]:
        return {
            Sign.FAILING_CHECK: worst.score if (worst := self.worst_check) else 0.0,
            Sign.SAME_ERROR: self.same_errors / SAME_ERRORS,
            Sign.FAILURES_IN_A_ROW: self.failures_in_a_row / FAILURES_IN_A_ROW,
            Sign.LONG_TASK: self.failures / FAILURES + self.written / WRITTEN_BYTES,
        }

    @property
    def score(self) -> float:
        return max(self.signs.values())

    def after(self, call: FinishedCall) -> "Struggle":
        report, check = call.report, call.report.check
        if report.outcome is ToolOutcome.DECLINED:
            return self
        share = 1 if report.command else _OTHER_TOOLS_SHARE
        written = self.written + round(min(call.written, _MAX_BYTES_PER_CALL) * share)
        if report.outcome is ToolOutcome.OK:
            fixed = [f for f in self.failing if check and check.scopes[-1] in f.check.scopes]
            return Struggle(
                self.failures,
                0,
                written,
                tuple(error for error in self.errors if all(f.error != error for f in fixed)),
                tuple(failing for failing in self.failing if failing not in fixed),
            )
        return Struggle(
            self.failures + 1,
            self.failures_in_a_row + 1,
            written,
            (*self.errors, report.error)[-_MAX_ERRORS:] if report.error else self.errors,
            self._with_failure(check, report.error) if check else self.failing,
        )

    def restarted(self) -> "Struggle":
        """With nothing counted. The failing checks still fail."""
        return Struggle(failing=tuple(replace(f, times=0, same_error=0) for f in self.failing))

    def _with_failure(self, check: Check, error: int) -> tuple[FailingCheck, ...]:
        others = [each for each in self.failing if each.check != check]
        last = next((each for each in self.failing if each.check == check), FailingCheck(check, 0))
        same = last.same_error + 1 if error == last.error else 1
        return (*others, FailingCheck(check, error, last.times + 1, same))[-_MAX_FAILING:]
