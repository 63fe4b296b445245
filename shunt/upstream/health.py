"""Circuit breakers for upstreams and keys, fed by how each whole call ended.

A failure opens a breaker, and what it covers is tried last. Once its wait is over it is half open:
one call probes it while the others keep away. Success closes it, and failure doubles the wait.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from cachetools import LRUCache

from shunt.config.upstreams import Upstream
from shunt.upstream.call import Attempt, Candidate
from shunt.wire.jsonio import Json

BACKOFF_SECONDS = 5
_MAX_BACKOFF_SECONDS = 300
_MAX_RETRY_AFTER_SECONDS = 24 * 3600
# A breaker that no call has come to probe for this long is forgotten.
_IDLE_SECONDS = 3600
_MAX_BREAKERS = 4096


class _Scope(NamedTuple):
    """What one breaker covers. None stands for every account, or every model."""

    upstream: str
    host: str
    account: str | None
    model: str | None


@dataclass
class _Breaker:
    failures: int
    # On trio's clock, to tell the calls that began before it opened.
    opened: float
    # Unix time, which runs on while a laptop sleeps.
    until: float
    cause: str
    # The place of its key in a pool, counting from 1.
    key: int | None
    # It refused the key or knows no such model, which waiting is unlikely to fix.
    misconfigured: bool
    has_retry_after: bool
    timed_out: bool
    # It broke after a 2xx, so a probe proves nothing before its end.
    mid_reply: bool
    # The upstream does not have the model, or denies it to this account.
    model_unavailable: bool
    probe: Attempt | None = None

    def blocks(self, now: float) -> bool:
        probing = self.probe is not None and (self.mid_reply or not self.probe.accepted)
        return probing or now < self.until

    @property
    def last_resort_rank(self) -> tuple[float, ...]:
        """Of the blocked candidates, the lowest is tried first."""
        return self.misconfigured, self.timed_out, self.has_retry_after, self.until

    def allows_last_resort(self, candidate: Candidate, tried: Sequence[Attempt]) -> bool:
        """A turn gets one last resort for each step, and none that would only repeat an error."""
        if self.timed_out:
            return not tried
        if self.has_retry_after and any(attempt.final_status == 429 for attempt in tried):
            return False
        # A revoked key says nothing about the others in its pool.
        return all(
            attempt.final_status == 401 and not self.misconfigured
            for attempt in tried
            if attempt.step is candidate.step
        )


class Health:
    def __init__(self) -> None:
        self._breakers: LRUCache[_Scope, _Breaker] = LRUCache(_MAX_BREAKERS)

    @property
    def has_breakers(self) -> bool:
        return bool(self._breakers)

    def choose(self, waiting: Sequence[Candidate], tried: Sequence[Attempt]) -> Candidate | None:
        """The first candidate that is not blocked, or else a last resort if one is worth a try."""
        blocked: list[tuple[tuple[float, ...], Candidate]] = []
        for candidate in waiting:
            if not (breakers := self._blocking(candidate)):
                return candidate
            if all(breaker.allows_last_resort(candidate, tried) for breaker in breakers):
                blocked.append((max(breaker.last_resort_rank for breaker in breakers), candidate))
        return min(blocked, key=lambda entry: entry[0])[1] if blocked else None

    def is_down(self, candidate: Candidate) -> bool:
        """Whether a try would be wasted, slow, or apt to fail too late for another to follow."""
        return self.is_model_unavailable(candidate) or any(
            breaker.has_retry_after or breaker.timed_out or breaker.mid_reply
            for breaker in self._blocking(candidate)
        )

    def is_model_unavailable(self, candidate: Candidate) -> bool:
        """Whether the candidate's upstream has recently denied its model to its account."""
        return any(breaker.model_unavailable for breaker in self._blocking(candidate))

    def begin(self, attempt: Attempt) -> None:
        """The attempt is the probe of each half-open breaker. `record` must follow."""
        now = time.time()
        for _, breaker in self._covering(attempt.candidate):
            if not breaker.probe and now >= breaker.until:
                breaker.probe = attempt

    def record(self, attempt: Attempt) -> None:
        """The attempt is over, however it ended."""
        at_fault = _scope_at_fault(attempt)
        # A call that its client gave up before any content says nothing either way.
        works = not at_fault and (attempt.outcome != "cancelled" or attempt.has_content)
        for scope, breaker in list(self._covering(attempt.candidate)):
            if probed := breaker.probe is attempt:
                breaker.probe = None
            failed_elsewhere = probed and at_fault not in (None, scope) and attempt.status
            if (works and attempt.started >= breaker.opened) or failed_elsewhere:
                del self._breakers[scope]
        if at_fault:
            self._open(at_fault, attempt)

    def record_timeout(self, attempt: Attempt) -> None:
        """For an attempt that was cancelled since a router's own time limit had passed."""
        if not attempt.has_content:
            self._open(_scopes(attempt.candidate).model, attempt)

    def report(self, upstreams: Mapping[str, Upstream]) -> list[Json]:
        """The breakers of these upstreams that are not closed."""
        now = time.time()
        return [
            {
                "upstream": scope.upstream,
                "key": breaker.key,
                "model": scope.model,
                "state": "open" if now < breaker.until else "half_open",
                "failures": breaker.failures,
                "retry_in_seconds": round(max(breaker.until - now, 0), 1),
                "cause": breaker.cause,
            }
            for scope, breaker in list(self._breakers.items())
            if (upstream := upstreams.get(scope.upstream))
            and upstream.origin.authority == scope.host
            and now < breaker.until + _IDLE_SECONDS
        ]

    def _open(self, scope: _Scope, attempt: Attempt) -> None:
        now, ended = time.time(), attempt.ended or attempt.started
        earlier = self._breakers.get(scope)
        retry_after = _retry_after(attempt, now)
        if earlier and (attempt.started < earlier.opened or now < earlier.until):
            # One outage, seen by several calls, is one failure.
            if retry_after is not None:
                earlier.until, earlier.has_retry_after = now + retry_after, True
            elif attempt.timed_out or attempt.model_unavailable:
                earlier.until = max(earlier.until, now + _backoff(attempt, earlier.failures))
                earlier.timed_out |= attempt.timed_out
            earlier.model_unavailable |= attempt.model_unavailable
            return
        failures = earlier.failures + 1 if earlier and now < earlier.until + _IDLE_SECONDS else 1
        keys, key = attempt.step.upstream.keys, attempt.candidate.key
        self._breakers[scope] = _Breaker(
            failures=failures,
            opened=ended,
            until=now + (_backoff(attempt, failures) if retry_after is None else retry_after),
            cause=attempt.cause,
            key=keys.index(key) + 1 if scope.account and len(keys) > 1 else None,
            misconfigured=attempt.final_status in (401, 402, 403, 404) or attempt.model_unavailable,
            has_retry_after=retry_after is not None,
            timed_out=attempt.timed_out,
            mid_reply=attempt.accepted,
            model_unavailable=attempt.model_unavailable,
        )

    def _covering(self, candidate: Candidate) -> Iterator[tuple[_Scope, _Breaker]]:
        for scope in dict.fromkeys(_scopes(candidate)) if self._breakers else ():
            if breaker := self._breakers.get(scope):
                yield scope, breaker

    def _blocking(self, candidate: Candidate) -> list[_Breaker]:
        return [breaker for _, breaker in self._covering(candidate) if breaker.blocks(time.time())]


class _Scopes(NamedTuple):
    upstream: _Scope
    model: _Scope
    key: _Scope
    key_and_model: _Scope


def _scopes(candidate: Candidate) -> _Scopes:
    upstream, model, account = (
        candidate.step.upstream,
        candidate.step.model[:200],
        candidate.account_id,
    )
    where = upstream.name, upstream.origin.authority
    return _Scopes(
        _Scope(*where, None, None),
        # A failure under one caller's own login does not affect other callers.
        _Scope(*where, account if candidate.caller else None, model),
        _Scope(*where, account, None),
        _Scope(*where, account, model),
    )


def _scope_at_fault(attempt: Attempt) -> _Scope | None:
    """An outage blames no single key, so that no session moves to another and loses its cache."""
    if (attempt.outcome in ("ok", "cancelled") and not attempt.timed_out) or attempt.too_large:
        return None
    if attempt.limit:  # `Quotas` keeps it, and the upstream works.
        return None
    scopes = _scopes(attempt.candidate)
    if attempt.model_unavailable:
        return scopes.key_and_model
    match attempt.final_status:
        case None:
            return scopes.upstream
        case 401 if attempt.candidate.caller is not None:
            return None  # The client logs in again, and comes back with another credential.
        case 401 | 402:
            return scopes.key
        case 403 | 404 | 429:
            return scopes.key_and_model
        case int(status) if status >= 500:
            return scopes.model
    return None


def _backoff(attempt: Attempt, failures: int) -> float:
    """After a timeout it is at least as long as that, so probes take little of the turns' time."""
    if attempt.model_unavailable:
        return _MAX_BACKOFF_SECONDS
    wasted = attempt.seconds if attempt.timed_out else 0
    first = max(BACKOFF_SECONDS, wasted)
    return min(first * 2.0 ** min(failures - 1, 16), _MAX_BACKOFF_SECONDS)


def _retry_after(attempt: Attempt, now: float) -> float | None:
    text = dict(attempt.headers).get(b"retry-after", b"").decode("latin-1")
    with suppress(ValueError):
        return min(_MAX_RETRY_AFTER_SECONDS, max(0, float(text)))
    with suppress(ValueError, OverflowError):
        return min(_MAX_RETRY_AFTER_SECONDS, parsedate_to_datetime(text).timestamp() - now)
    return None
