"""Token counts for calls that report none: cancelled and cut ones, and those yet to be sent."""

import math
from dataclasses import replace
from typing import NamedTuple

from cachetools import LRUCache

from shunt.catalog.adapt_request import DEFAULT_MAX_TOKENS
from shunt.catalog.cache import HistoryFingerprint, requested_lifetime
from shunt.catalog.needs import BYTES_PER_DENSE_TOKEN, BYTES_PER_TOKEN, Contents, RequestNeeds
from shunt.config.table import Route
from shunt.routing.turn import Turn
from shunt.upstream.call import Attempt
from shunt.wire.request import Request
from shunt.wire.usage import Usage

_MAX_REMEMBERED = 4096
# For a model whose limits are unknown.
_MAX_OUTPUT_TOKENS = 1_000_000
# Clients move cache markers between turns, so the same history varies a little in size.
_SIZE_TOLERANCE = 0.05


class _LastCall(NamedTuple):
    usage: Usage
    time: float
    messages: int
    request_bytes: int
    contents: Contents


class Estimator:
    """Where it can, it starts from the counts that the conversation's last call reported."""

    def __init__(self) -> None:
        self._last: LRUCache[tuple[object, ...], _LastCall] = LRUCache(_MAX_REMEMBERED)
        # The targets that have been seen to use a cache.
        self._caching: LRUCache[str, bool] = LRUCache(_MAX_REMEMBERED)

    def usage_of(self, attempt: Attempt, turn: Turn | None) -> Usage:
        """What the call reported, with estimates for the rest. A judge's call has no `turn`."""
        relay, request = attempt.relay, attempt.call.inbound.request
        usage = relay.usage if relay else Usage()
        if not attempt.is_billed:
            return usage
        if not (relay and relay.has_final_usage):
            if not usage.prompt:
                usage = usage.with_counts_of(self._prompt(request, attempt.route, turn))
            written = math.ceil(relay.output_bytes / BYTES_PER_TOKEN) if relay else 0
            usage = replace(usage, output=max(usage.output, written), estimated=True)
        if usage.cache_read or usage.cache_write:
            self._caching[attempt.route.id] = True
        # With a provider-side tool, the counts add up several passes over the prompt.
        if turn and not (turn.passive or turn.auxiliary or usage.web_searches or usage.extra):
            history = request.history
            last = _LastCall(
                usage, turn.time, len(history), request.size, history.summary(Contents)
            )
            self._last[_key(turn, request, attempt.route)] = last
        return usage

    def before_sending(self, request: Request, route: Route, turn: Turn) -> tuple[Usage, Usage]:
        """The turn's likely prompt alone, and the most that the turn could use."""
        prompt = replace(
            self._prompt(request, route, turn),
            speed=request.get("speed", str),
            service_tier=route.chain[0].service_tier or request.get("service_tier", str),
        )
        facts = route.chain[0].facts
        asked = max(request.get("max_tokens", int) or DEFAULT_MAX_TOKENS, 0)
        limit = route.max_output_tokens or (facts.max_output_tokens if facts else None)
        # Dense text, all of it written to the cache at the highest rate.
        fresh = (prompt.prompt - prompt.cache_read) * BYTES_PER_TOKEN // BYTES_PER_DENSE_TOKEN
        most = Usage(
            output=min(asked, limit or route.context_window or _MAX_OUTPUT_TOKENS),
            cache_read=prompt.cache_read,
            cache_write_1h=fresh,
        )
        return prompt, prompt.with_counts_of(most)

    def _prompt(self, request: Request, route: Route, turn: Turn | None) -> Usage:
        last = turn and self._last.get(_key(turn, request, route))
        if not (turn and last) or (growth := _growth(request, last)) is None:
            return Usage(RequestNeeds(request).tokens)
        before = last.usage
        lifetime = route.cache.lifetime or requested_lifetime(before.cache_write_1h)
        is_warm = route.id in self._caching and turn.time < last.time + lifetime
        cached = before.prompt if is_warm else 0
        fresh = before.prompt + growth - cached
        if before.cache_write_1h:
            return Usage(cache_read=cached, cache_write_1h=fresh)
        if before.cache_write_5m:
            return Usage(cache_read=cached, cache_write_5m=fresh)
        return Usage(fresh, cache_read=cached)


def _key(turn: Turn, request: Request, route: Route) -> tuple[object, ...]:
    """With no session id, a conversation is known by its first message."""
    session = turn.session or request.history.summary(HistoryFingerprint).opening
    return turn.client, session, turn.agent, route.cache.key


def _growth(request: Request, last: _LastCall) -> int | None:
    """The tokens added since the last call; None if this is no longer the same history."""
    history = request.history
    unexplained = request.size - last.request_bytes - history.size_from(last.messages)
    if len(history) < last.messages or abs(unexplained) > request.size * _SIZE_TOLERANCE:
        return None
    return history.summary(Contents).since(last.contents).tokens()
