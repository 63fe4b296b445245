"""Formatting counts, money, percentages, durations and sessions' names."""

from shunt.labels import session_label
from shunt.quota import clock


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(amount: float | None, digits: int = 2) -> str:
    if amount is None:
        return "unknown"
    if 0 < abs(amount) < 0.01:
        digits = 4
    return f"{'-' if amount < 0 else ''}${abs(amount):,.{digits}f}"


def estimated_saving(
    saved_usd: float,
    unpriced_calls: int,
    cost_usd: float | None,
    cheap_tier_usd: float | None,
    cheap_label: str = "cheap tier:",
) -> str:
    """With what the cheap tier alone would have saved, if known. Unpriced calls are left out."""
    if unpriced_calls and not saved_usd:
        return "saving unknown"
    text = f"est. {'lost' if saved_usd < 0 else 'saved'} {dollars(abs(saved_usd))}"
    if unpriced_calls:
        return f"{text} + {unpriced_calls:,} unpriced"
    if cost_usd is None or cheap_tier_usd is None:
        return text
    cheap = round(cost_usd + saved_usd - cheap_tier_usd, 6)
    verb = "" if (cheap < 0) == (saved_usd < 0) else "lost " if cheap < 0 else "saved "
    return f"{text} ({cheap_label} {verb}{dollars(abs(cheap))})" if cheap or saved_usd else text


def known_dollars(known_usd: float, unpriced_calls: int, digits: int = 2) -> str:
    """A sum that leaves out unpriced calls ends in `+?`."""
    if not unpriced_calls:
        return dollars(known_usd, digits)
    return f"{dollars(known_usd, digits)}+?" if known_usd else "unknown"


def comparable_digits(largest_usd: float) -> int:
    """Enough for small amounts that stand side by side to differ."""
    return 4 if largest_usd < 1 else 2


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:z.0%}"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def session_name(project: str | None, branch: str | None, started: float | None, now: float) -> str:
    return session_label(project, branch, clock(started, now) if started else None)
