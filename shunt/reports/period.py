"""The period that a report covers."""

import re
import time
from datetime import datetime

DEFAULT_PERIOD = "7d"
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def period_start(since: str) -> float:
    """The Unix time that a `--since` value stands for; 0 for all time. Raises `ValueError`."""
    word = since.strip().lower()
    if word == "all":
        return 0
    if word == "today":
        return datetime.now().replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    if age := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhdw])", word):
        return max(time.time() - float(age[1]) * _UNIT_SECONDS[age[2]], 0)
    try:
        return max(datetime.fromisoformat(since.strip()).timestamp(), 0)
    except (ValueError, OverflowError):
        fix = "write an age such as 12h or 7d, a date such as 2026-01-31, today or all"
        raise ValueError(fix) from None


def period_text(start: float) -> str:
    return time.strftime("since %Y-%m-%d %H:%M", time.localtime(start)) if start else "in all"
