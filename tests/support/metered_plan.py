"""A script that meters each caller's subscription by list price, with Anthropic's headers."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

from shunt.catalog.prices import list_price
from tests.support.upstream import Raw, Reply, Request, Script, error

HOUR, WEEK = 3600, 7 * 86400
OAUTH_BETA = "oauth-2025-04-20"
_PREFIX = "anthropic-ratelimit-unified-"


def login(token: str) -> dict[str, str | None]:
    """The headers of a subscription, in place of a key."""
    return {"x-api-key": None, "authorization": f"Bearer {token}", "anthropic-beta": OAUTH_BETA}


@dataclass
class Meter:
    claim: str
    seconds: float
    usd: float
    used: float = 0
    resets: int = 0

    def set(self, used: float, resets_in: float) -> None:
        self.used, self.resets = used, math.ceil(time.time() + resets_in)

    def roll(self) -> None:
        """A window opens with the first call after the last one has ended."""
        if time.time() >= self.resets:
            self.set(0, self.seconds)


@dataclass
class Account:
    five_hour: Meter
    weekly: Meter
    opus: Meter
    # Calls past a limit are served at a charge.
    has_overage: bool = False
    refused: list[str] = field(default_factory=list)


class MeteredPlan:
    def __init__(
        self, script: Script, five_hour_usd: float = 1000, weekly_usd: float = 10_000
    ) -> None:
        self.script = script
        self.accounts: defaultdict[str, Account] = defaultdict(
            lambda: Account(
                Meter("five_hour", 5 * HOUR, five_hour_usd),
                Meter("seven_day", WEEK, weekly_usd),
                Meter("seven_day_opus", WEEK, math.inf),
            )
        )

    def __call__(self, request: Request) -> Reply | Raw:
        if request.api != "messages":
            return Reply()
        if OAUTH_BETA not in request.betas:
            return error(request, 401, "OAuth authentication is currently not supported.")
        account = self.accounts[request.credential]
        meters = [account.weekly, account.five_hour, *[account.opus] * ("opus" in request.model)]
        for meter in meters:
            meter.roll()
        full = next((meter for meter in meters if meter.used >= 1), None)
        if full and not account.has_overage:
            account.refused.append(request.model)
            refusal = error(request, 429, "This request would exceed your account's rate limit.")
            wait = {"retry-after": str(math.ceil(full.resets - time.time()))}
            return replace(refusal, headers=_headers(account, full) | wait)
        reply = self.script(request)
        if isinstance(reply, Reply):
            for meter in meters:
                meter.used += list_cost(request.model, reply) / meter.usd
            reply = replace(reply, headers=_headers(account, full))
        return reply


def list_cost(model: str, reply: Reply) -> float:
    price, usage = list_price(model, None, time.time()), reply.usage
    tokens = usage.input, usage.output, usage.cache_read, usage.cache_write
    rates = price.input, price.output, price.cache_read, price.cache_write
    return sum(count * rate for count, rate in zip(tokens, rates, strict=True)) / 1e6


def _headers(account: Account, full: Meter | None) -> dict[str, str]:
    claimed = full or max(account.five_hour, account.weekly, key=lambda meter: meter.used)
    fields = {
        "status": "rejected" if full else "allowed",
        "reset": claimed.resets,
        "representative-claim": claimed.claim,
        "overage-status": "allowed" if account.has_overage else "rejected",
    }
    for word, meter in (("5h", account.five_hour), ("7d", account.weekly)):
        fields[f"{word}-utilization"] = math.floor(meter.used * 100 + 1e-9) / 100
        fields[f"{word}-reset"] = meter.resets
        fields[f"{word}-status"] = "rejected" if meter is full else "allowed"
    return {_PREFIX + name: str(value) for name, value in fields.items()}
