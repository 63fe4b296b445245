"""What is left of a subscription, as routers and reports see it."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Window:
    """One of a plan's limits. Times are Unix time."""

    # Such as "5h", "7d" or "7d opus".
    name: str
    # From 0. It can pass 1.
    used: float
    resets: float | None = None
    # When it will be used up at the present pace. None if it will last until it resets.
    runs_out: float | None = None
    # The only models that it limits: a family such as "opus", or an id. None for all.
    only: str | None = None
    # The provider has said that its limit is reached.
    spent: bool = False

    def describe(self, now: float) -> str:
        """For the middle of a sentence."""
        if self.spent:
            until = f" until {clock(self.resets, now)}" if self.resets else ""
            return f"the plan's {self.name} limit is reached{until}"
        resets = f" and resets at {clock(self.resets, now)}" if self.resets else ""
        return f"the plan's {self.name} window is {self.used:.0%} used{resets}"


@dataclass(frozen=True)
class Quota:
    """One account's windows at one moment. Those that have reset are left out."""

    windows: tuple[Window, ...] = ()


def clock(moment: float, now: float) -> str:
    """The local time of day, with the weekday or date unless it is within a few hours or today."""
    then, away = datetime.fromtimestamp(moment), abs(moment - now)
    if away < 6 * 3600 or then.date() == datetime.fromtimestamp(now).date():
        return f"{then:%H:%M}"
    return f"{then:%a %H:%M}" if away < 6 * 86400 else f"{then:%b %d %H:%M}"
