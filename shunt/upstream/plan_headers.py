"""Reading what Anthropic and ChatGPT say about a subscription in each reply."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shunt.upstream.rate_limits import finite_number, reset_time
from shunt.wire import jsonio
from shunt.wire.json_values import object_at
from shunt.wire.jsonio import Json

ANTHROPIC_PREFIX = "anthropic-ratelimit-unified-"
CODEX_PREFIXES = ("x-codex-primary-", "x-codex-secondary-")

_HOUR, _DAY = 3600, 86400
# No plan has a longer window, so a later reset is a mistake.
_MAX_SECONDS = 400 * _DAY
# By their word in the headers: the name, the length, and the only family that is limited.
_ANTHROPIC_WINDOWS = {
    "5h": ("5h", 5 * _HOUR, None),
    "7d": ("7d", 7 * _DAY, None),
    "7d_oi": ("7d fable", 7 * _DAY, "fable"),
}
_PLAN_CLAIMS = {"five_hour": "5h", "seven_day": "7d"}
_MODEL_CLAIMS = {
    "seven_day_opus": "7d opus",
    "seven_day_sonnet": "7d sonnet",
    "seven_day_overage_included": "7d fable",
}
_ALLOWED = ("allowed", "allowed_warning")


class WindowReading(NamedTuple):
    name: str
    used: float
    resets: float | None
    seconds: float | None
    only: str | None = None


class ReachedLimit(NamedTuple):
    name: str
    resets: float | None
    # It limits only the model that was called.
    one_model: bool
    # Calls are still served, at a charge.
    overage: bool


class PlanReport(NamedTuple):
    windows: list[WindowReading]
    # Set if the call was refused for it, or served as overage.
    limit: ReachedLimit | None


def read_plan(
    status: int, headers: Mapping[str, str], error_body: bytes, now: float
) -> PlanReport | None:
    """None if the reply does not come from a subscription."""
    unified = {
        name.removeprefix(ANTHROPIC_PREFIX): value.strip()
        for name, value in headers.items()
        if name.startswith(ANTHROPIC_PREFIX)
    }
    if unified:
        return PlanReport(
            list(_anthropic_windows(unified, now)), _anthropic_limit(status, unified, now)
        )
    windows = list(_codex_windows(headers, now))
    limit = _codex_limit(status, headers, error_body, windows, now)
    return PlanReport(windows, limit) if windows or limit else None


def _anthropic_windows(fields: Mapping[str, str], now: float) -> Iterator[WindowReading]:
    claimed = (_PLAN_CLAIMS | _MODEL_CLAIMS).get(fields.get("representative-claim", ""))
    for word, (name, seconds, only) in _ANTHROPIC_WINDOWS.items():
        if (used := _share(fields.get(f"{word}-utilization"), 1)) is not None:
            resets = fields.get(f"{word}-reset") or (fields.get("reset") if name == claimed else "")
            yield WindowReading(name, used, _reset(resets, now), seconds, only)


def _anthropic_limit(status: int, fields: Mapping[str, str], now: float) -> ReachedLimit | None:
    overage = fields.get("overage-status") in _ALLOWED
    # A 429 during overage is an ordinary rate limit.
    if fields.get("status") != "rejected" or not (status < 300 if overage else status == 429):
        return None
    claim = fields.get("representative-claim", "")
    name = (_PLAN_CLAIMS | _MODEL_CLAIMS).get(claim, "usage")
    return ReachedLimit(name, _reset(fields.get("reset"), now), claim in _MODEL_CLAIMS, overage)


def _codex_windows(headers: Mapping[str, str], now: float) -> Iterator[WindowReading]:
    for prefix in CODEX_PREFIXES:
        used = _share(headers.get(f"{prefix}used-percent"), 100)
        minutes = finite_number(headers.get(f"{prefix}window-minutes"))
        # A plan with one window reports the other as all zeros.
        if used is not None and (used or minutes):
            seconds = minutes * 60 if minutes and 0 < minutes * 60 < _MAX_SECONDS else None
            name = _length(seconds) if seconds else prefix.split("-")[2]
            yield WindowReading(name, used, _reset(headers.get(f"{prefix}reset-at"), now), seconds)


def _codex_limit(
    status: int, headers: Mapping[str, str], body: bytes, windows: list[WindowReading], now: float
) -> ReachedLimit | None:
    full = max((w for w in windows if w.used >= 1), key=lambda w: w.resets or 0, default=None)
    if status < 300:
        on_credits = headers.get("x-codex-credits-has-credits", "").lower() in ("true", "1")
        return ReachedLimit(full.name, full.resets, False, True) if full and on_credits else None
    error = object_at(jsonio.decode_or(body, Json, {}), "error") if status == 429 else {}
    if error.get("type") != "usage_limit_reached":
        return None
    resets = _reset(str(error.get("resets_at")), now) or (full.resets if full else None)
    # Some models have a limit of their own, which this header then names.
    one_model = not full and headers.get("x-codex-active-limit", "codex") != "codex"
    return ReachedLimit(full.name if full else "usage", resets, one_model, False)


def _share(text: str | None, whole: float) -> float | None:
    number = finite_number(text)
    return None if number is None or not 0 <= number < whole * 100 else number / whole


def _reset(text: str | None, now: float) -> float | None:
    at = reset_time(text or "", now)
    return at if at and abs(at - now) < _MAX_SECONDS else None


def _length(seconds: float) -> str:
    for unit, size in (("d", _DAY), ("h", _HOUR)):
        # ChatGPT has reported five hours as 299 minutes.
        if (count := round(seconds / size)) and abs(seconds - count * size) <= 60:
            return f"{count}{unit}"
    return f"{seconds / 60:g}m"
