"""When a background task next runs: soon after a change, but not too often."""

import math

import trio

# The task's thread competes for the GIL, so it waits for the bytes of a reply to be sent.
_SETTLE_SECONDS = 0.005


class Schedule:
    def __init__(self, *, pause_seconds: float = 0, idle_seconds: float = math.inf) -> None:
        """The task also runs every `idle_seconds`, even if nothing asks for it."""
        self._pause_seconds, self._idle_seconds = pause_seconds, idle_seconds
        self._last_run = -math.inf
        self._due = math.inf
        self._waiting = trio.CancelScope()

    def run_within(self, seconds: float) -> None:
        self._run_by(trio.current_time() + seconds)

    def run_after_pause(self) -> None:
        """No sooner than `pause_seconds` after the last run, so that changes are batched."""
        settled = trio.current_time() + _SETTLE_SECONDS
        self._run_by(max(settled, self._last_run + self._pause_seconds))

    def until_due(self) -> trio.CancelScope:
        """A scope that ends when the task is due. Call `begin` next."""
        self._due = min(self._due, trio.current_time() + self._idle_seconds)
        self._waiting = trio.CancelScope(deadline=self._due)
        return self._waiting

    def begin(self) -> None:
        """Marks the start of a run. Any later request schedules another."""
        self._last_run, self._due = trio.current_time(), math.inf

    def _run_by(self, moment: float) -> None:
        if moment < self._due:
            self._due = self._waiting.deadline = moment
