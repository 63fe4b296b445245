"""Reading what providers' rate-limit headers say is left."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

_FIELDS = ("limit", "remaining", "reset", "utilization", "status")
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|d)")
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


class RateLimit(NamedTuple):
    name: str
    # From 0 to 1.
    used: float | None
    remaining: float | None
    # Unix time.
    resets: float | None
    # None while requests are simply allowed.
    status: str | None


def read_rate_limits(headers: Mapping[str, str], received: float) -> list[RateLimit]:
    """One for each thing that is limited, such as `tokens` or a subscription's `5h` window."""
    fields: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for header, value in headers.items():
        # Anthropic puts the field last, and OpenAI first.
        words = header.partition("ratelimit-")[2].split("-")
        if field := next((word for word in words if word in _FIELDS), None):
            name = " ".join(word for word in words if word != field) or "requests"
            fields[name.replace("unified", "subscription")][field] = value
    found = (_rate_limit(name, fields[name], received) for name in sorted(fields))
    return [one for one in found if one.used is not None or one.remaining is not None or one.status]


def _rate_limit(name: str, fields: Mapping[str, str], received: float) -> RateLimit:
    used, remaining, limit = (
        finite_number(fields.get(f)) for f in ("utilization", "remaining", "limit")
    )
    if used is None and limit and remaining is not None:
        used = 1 - remaining / limit
    status = fields.get("status", "allowed")
    resets = reset_time(fields.get("reset", ""), received)
    return RateLimit(name, used, remaining, resets, None if status == "allowed" else status)


def finite_number(text: str | None) -> float | None:
    with suppress(ValueError):
        if math.isfinite(number := float(text or "")):
            return number
    return None


def reset_time(text: str, received: float) -> float | None:
    """A reset comes as Unix seconds or milliseconds, a wait such as `6m0s`, or RFC 3339."""
    if (number := finite_number(text)) is not None:
        return number / 1000 if number > 1e12 else number if number > 1e9 else received + number
    if parts := _DURATION_PART.findall(text):
        return received + sum(float(count) * _UNIT_SECONDS[unit] for count, unit in parts)
    with suppress(ValueError):
        return datetime.fromisoformat(text).timestamp()
    return None
