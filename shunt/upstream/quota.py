"""Each account's quota, as its upstream last reported it, and who pays for a call."""

import time
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

from cachetools import LRUCache

from shunt.catalog.claude import family_or_id
from shunt.labels import Billing
from shunt.quota import Quota, Window
from shunt.upstream.call import Attempt, Candidate, UpstreamCall
from shunt.upstream.headers import OAUTH_BETA
from shunt.upstream.logins import login_of
from shunt.upstream.pace import WindowHistory
from shunt.upstream.plan_headers import CODEX_PREFIXES, PlanReport, read_plan
from shunt.wire.ids import hashed
from shunt.wire.jsonio import Json

_HEADER_PREFIXES = ("anthropic-ratelimit-", "x-ratelimit-", *CODEX_PREFIXES, "x-codex-credits-")
_MAX_ACCOUNTS = 4096
_MAX_SHOWN = 64
_SHOWN_SECONDS = 3600
# A spent plan is tried this often, in case it was upgraded. A refusal is free, and a key is not.
RECHECK_SECONDS = 900
# How long a limit holds if no reset is given.
_UNKNOWN_RESET_SECONDS = 60


class _Limit(NamedTuple):
    window: Window
    overage: bool
    # On trio's clock, to tell the calls that began before it was reached.
    reached: float
    until: float
    # When a call is worth trying again.
    recheck: float


@dataclass
class _Account:
    upstream: str = ""
    seen: float = 0
    # The same on trio's clock, to tell the calls that were already under way.
    answered: float = 0
    headers: dict[str, str] = field(default_factory=dict)
    is_plan: bool = False
    windows: dict[str, WindowHistory] = field(default_factory=dict)
    # By the models that each is for. None stands for all.
    limits: dict[str | None, _Limit] = field(default_factory=dict)

    def limits_on(self, model: str, now: float) -> list[_Limit]:
        """The limits in force for the model. That of the whole plan comes first."""
        found = (self.limits.get(scope) for scope in (None, family_or_id(model)))
        return [limit for limit in found if limit and now < limit.until]

    def quota(self, now: float) -> Quota:
        windows = {w.name: w for history in self.windows.values() if (w := history.at(now))}
        for limit in self.limits.values():
            if now < limit.until:
                window = limit.window
                used = max(windows.get(window.name, window).used, 1)
                windows[window.name] = replace(window, used=used, runs_out=now)
        return Quota(tuple(windows.values()))


class Quotas:
    def __init__(self) -> None:
        self._accounts: LRUCache[str, _Account] = LRUCache(_MAX_ACCOUNTS)
        # Until one has answered, a turn need not look up any account.
        self.has_plans = False

    def record(self, attempt: Attempt, error_body: bytes = b"") -> None:
        """The attempt's headers have come. Sets its `billing`, and its `limit` if it hit one."""
        call, candidate, now = attempt.call, attempt.candidate, time.time()
        if call.token_count:
            return
        headers = {name.decode(): value.decode("latin-1") for name, value in attempt.headers}
        shown = {k: v for k, v in headers.items() if k.startswith(_HEADER_PREFIXES)}
        plan = read_plan(attempt.status or 0, headers, error_body, now)
        key = account_key(call, candidate)
        if plan or shown:
            account = self._accounts.setdefault(key, _Account())
            account.upstream, account.seen = attempt.step.upstream.name, now
            account.headers = shown
            account.is_plan |= plan is not None
            self.has_plans |= account.is_plan
        if known := self._accounts.get(key):
            _update(known, attempt, plan or PlanReport([], None), now)
        if plan and attempt.got_2xx:
            # This reply's own headers decide, since a later call may have reached a limit first.
            attempt.billing = Billing.OVERAGE if plan.limit else Billing.SUBSCRIPTION
        else:
            attempt.billing = self.billing(call, candidate)

    def billing(self, call: UpstreamCall, candidate: Candidate) -> Billing:
        """Who would pay for the call now."""
        account, step = self._account(call, candidate), candidate.step
        if self.limit(call, candidate, overage=True):
            return Billing.OVERAGE
        if (account and account.is_plan) or _is_login(call, candidate):
            return Billing.SUBSCRIPTION
        return Billing.LOCAL if step.upstream.is_local and step.upstream.provider else Billing.KEY

    def limit(
        self, call: UpstreamCall, candidate: Candidate, *, overage: bool = False
    ) -> Window | None:
        """The limit for which the call would be refused, or with `overage`, charged."""
        limits = self._limits(call, candidate)
        return next((limit.window for limit in limits if limit.overage == overage), None)

    def is_spent(self, call: UpstreamCall, candidate: Candidate) -> bool:
        """Whether a limit is reached, and it is too soon to try again."""
        limits = self._limits(call, candidate)
        return any(not limit.overage and time.time() < limit.recheck for limit in limits)

    def of(self, key: str | None, now: float) -> Quota | None:
        """None unless the account with this `account_key` has reported a subscription."""
        account = self._accounts.get(key or "")
        return account.quota(now) if account and account.is_plan else None

    def latest_headers(self) -> Json:
        """By upstream, the rate-limit headers of its latest reply, for whichever account."""
        accounts = sorted(self._accounts.values(), key=lambda account: account.seen)
        return {a.upstream: {"time": a.seen, "headers": a.headers} for a in accounts if a.headers}

    def report(self, now: float, only: Collection[str] | None = None) -> list[Json]:
        """Latest first: the accounts in use, and each upstream's last. `only` limits them."""
        wanted = (item for item in self._accounts.items() if only is None or item[0] in only)
        accounts = sorted(wanted, key=lambda item: item[1].seen)
        last = {account.upstream: key for key, account in accounts}
        return [
            {
                "account": key,
                "upstream": account.upstream,
                "time": account.seen,
                "subscription": account.is_plan,
                "windows": windows_json(account.quota(now).windows),
                "headers": account.headers,
            }
            for key, account in reversed(accounts[-_MAX_SHOWN:])
            if now - account.seen < _SHOWN_SECONDS or last[account.upstream] == key
        ]

    def _account(self, call: UpstreamCall, candidate: Candidate) -> _Account | None:
        return self._accounts.get(account_key(call, candidate)) if self.has_plans else None

    def _limits(self, call: UpstreamCall, candidate: Candidate) -> list[_Limit]:
        account = self._account(call, candidate)
        return account.limits_on(candidate.step.model, time.time()) if account else []


def account_key(call: UpstreamCall, candidate: Candidate) -> str:
    """Unlike `account_id`, it tells apart the members of one ChatGPT workspace."""
    token = call.headers.get("authorization", "") if candidate.caller else ""
    return hashed(candidate.account_id + token) or ""


def windows_json(windows: Iterable[Window]) -> list[Json]:
    return list(map(asdict, windows))


def _update(account: _Account, attempt: Attempt, plan: PlanReport, now: float) -> None:
    overtaken, account.answered = attempt.started < account.answered, attempt.answered or 0
    for reading in plan.windows:
        history = account.windows.setdefault(reading.name, WindowHistory(reading, now))
        if not (overtaken and history.is_newer_than(reading)):
            history.add(reading, now)
    model = family_or_id(attempt.step.model)
    for scope in (None, model) if attempt.got_2xx or plan.limit else ():
        earlier = account.limits.get(scope)
        # A spent plan says nothing about one model's limit.
        answered = attempt.got_2xx or scope is None
        if earlier and answered and attempt.started >= earlier.reached:
            del account.limits[scope]
    if not (limit := plan.limit):
        return
    resets = limit.resets if limit.resets and limit.resets > now else None
    until = resets or now + _UNKNOWN_RESET_SECONDS
    recheck = until if limit.one_model else now + RECHECK_SECONDS
    window = Window(limit.name, 1, resets, now, model if limit.one_model else None, spent=True)
    account.limits[window.only] = _Limit(
        window, limit.overage, attempt.answered or 0, until, recheck
    )
    attempt.limit = None if limit.overage else window


def _is_login(call: UpstreamCall, candidate: Candidate) -> bool:
    """Whether the caller's credential is a subscription's, before any reply has said so."""
    if not candidate.caller:
        return False
    if candidate.step.upstream.kind != "anthropic":
        return login_of(call.inbound.kind, call.headers) == "chatgpt"
    return "authorization" in call.headers and OAUTH_BETA in call.headers.get("anthropic-beta", "")
