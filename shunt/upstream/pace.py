"""How fast a plan's window is being used, and so when it will run out."""

from shunt.quota import Window
from shunt.upstream.plan_headers import WindowReading

# The recent pace is taken over this share of a window: a whole day of a week, so that nights
# count, and 43 minutes of five hours. Use is reported in whole percent, so less would be noise.
_RECENT_SHARE = 1 / 7
_READINGS_KEPT = 16
# Two readings whose resets differ by less are of the same window.
_SAME_RESET_SECONDS = 60


class WindowHistory:
    """The readings of one window since it began."""

    def __init__(self, reading: WindowReading, now: float) -> None:
        self._latest, self._read_at = reading, now
        # Pairs of time and use, oldest first.
        self._earlier = [(now, reading.used)]

    def add(self, reading: WindowReading, now: float) -> None:
        moved = abs((reading.resets or 0) - (self._latest.resets or 0))
        if moved > _SAME_RESET_SECONDS or not reading.seconds:
            self._earlier = [(now, reading.used)]
        elif now - self._earlier[-1][0] >= reading.seconds * _RECENT_SHARE / _READINGS_KEPT:
            self._earlier = [*self._earlier[-_READINGS_KEPT:], (now, reading.used)]
        self._latest, self._read_at = reading, now

    def is_newer_than(self, reading: WindowReading) -> bool:
        """Whether a later window has been read, or more use of this one."""
        ahead = (self._latest.resets or 0) - (reading.resets or 0)
        return ahead > 0 if abs(ahead) > _SAME_RESET_SECONDS else reading.used < self._latest.used

    def at(self, now: float) -> Window | None:
        """None once it has reset."""
        name, used, resets, seconds, only = self._latest
        if now >= (resets or self._read_at + (seconds or 3600)):
            return None
        runs_out = None
        if used >= 1:
            runs_out = now
        elif resets and seconds and (pace := self._pace(resets - seconds, seconds)):
            runs_out = end if (end := now + (1 - used) / pace) < resets else None
        return Window(name, used, resets, runs_out, only)

    def _pace(self, began: float, seconds: float) -> float:
        """The share used in a second: the recent pace, or the window's average if that is faster.

        Conserving and pauses both slow the recent pace, and neither makes a plan safe.
        """
        now, used = self._read_at, self._latest.used
        average = used / max(now - began, 1)
        since = now - seconds * _RECENT_SHARE
        if since <= began:
            return average
        points = [(began, 0.0), *self._earlier, (now, used)]
        start, low = max(point for point in points if point[0] < since)
        end, high = min(point for point in points if point[0] >= since)
        used_then = low + (high - low) * (since - start) / (end - start)
        return max(average, (used - used_then) / (now - since))
