"""The one model of prompt caches, behind routing, cost replay and the ledger's baseline."""

import re
import zlib
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from shunt.wire import jsonio
from shunt.wire.outline import Outline
from shunt.wire.usage import Usage

FIVE_MINUTES = 300
HALF_AN_HOUR = 1800
ONE_HOUR = 3600

_GPT_VERSION = re.compile(r"\bgpt-(\d)(?!\d)(?:\.(\d{1,2}))?")

# A longer text is left out of a `HistoryFingerprint`, which would have to decode it on every turn.
_MAX_HASHED_TEXT = 256 * 1024

# The weight of the latest turn in a session's token rates.
_RECENCY = 0.2
# More models than any one session moves between.
_MAX_PREFIXES = 16

# These bounds are checked when a saved state is read, so that a damaged one is noticed there.
Count = Annotated[int, Meta(ge=0, le=2**53)]
Rate = Annotated[float, Meta(ge=0, le=2**53)]

# A message's index, and a block's index within it.
BlockPosition = tuple[Count, Count]


def fixed_lifetime(model: str) -> int | None:
    """The seconds for which a vendor is sure to keep a prefix; None where the request chooses."""
    model = model.lower()
    if found := _GPT_VERSION.search(model):
        return HALF_AN_HOUR if (int(found[1]), int(found[2] or 0)) >= (5, 6) else FIVE_MINUTES
    # DeepSeek's own API keeps one for hours. Other hosts put a prefix or a tag on the id.
    return ONE_HOUR if re.fullmatch(r"deepseek-[\w.-]+", model) else None


def requested_lifetime(cache_write_1h: int) -> int:
    """The seconds that a request chose, going by the tokens that it wrote for an hour."""
    return ONE_HOUR if cache_write_1h else FIVE_MINUTES


class HistoryFingerprint(NamedTuple):
    """Tells a conversation that has grown from one that was replaced, whatever the tokenizer."""

    messages: int = 0
    # A checksum of the first message's text.
    opening: int = 0

    def extended(self, messages: Sequence[Outline]) -> "HistoryFingerprint":
        opening = self.opening if self.messages or not messages else _checksum_of(messages[0])
        return HistoryFingerprint(self.messages + len(messages), opening)

    def continues(self, earlier: "HistoryFingerprint") -> bool:
        return self.opening == earlier.opening and self.messages >= earlier.messages


def _checksum_of(message: Outline) -> int:
    if isinstance(content := message.content, str):
        texts = [content] if len(content) <= _MAX_HASHED_TEXT else []
    else:
        short = (block.text for block in content if len(block.text) <= _MAX_HASHED_TEXT)
        texts = [jsonio.decode_or(text, str, "") for text in short]
    return zlib.crc32("".join(texts).encode())


class CacheId(NamedTuple):
    """One of a vendor's prompt caches. A change of model or of effort starts another."""

    key: str
    # The model's `fixed_lifetime`.
    lifetime: int | None


class CachedPrefix(NamedTuple):
    tokens: Count
    expires: float
    # The block that carried the request's last cache marker.
    end: BlockPosition | None = None


class SessionCache(Struct, frozen=True, omit_defaults=True):
    """What one conversation has in each cache, by `CacheId.key`, and how fast it grows."""

    # The lifetime that the client asks for, where the vendor lets it choose.
    lifetime: Count = FIVE_MINUTES
    prefixes: dict[str, CachedPrefix] = {}
    # These five describe the last turn.
    last_target: str | None = None
    last_key: str | None = None
    last_time: float = 0
    history: HistoryFingerprint = HistoryFingerprint()
    prompt: Count = 0
    growth_per_turn: Rate = 0
    output_per_turn: Rate = 0
    turns: Count = 0

    def live(self, key: str, now: float) -> CachedPrefix | None:
        prefix = self.prefixes.get(key)
        return prefix if prefix and now < prefix.expires else None

    def return_position(self, cache: CacheId, now: float) -> BlockPosition | None:
        """Where the cached prefix ends, if the conversation comes back to it from another cache."""
        prefix = self.live(cache.key, now)
        return prefix.end if prefix and self.last_key != cache.key else None

    def predict(self, key: str, prompt: int, output: int, now: float, plain: int = 0) -> Usage:
        """How a turn of this size, plus `plain` tokens that are never cached, would be billed."""
        prefix = self.live(key, now)
        # A prompt shorter than the prefix is a different history.
        cached = prefix.tokens if prefix and prefix.tokens <= prompt else 0
        return self._billed(prompt, cached, output, plain)

    def next_turn(self, key: str, now: float) -> Usage:
        """The coming turn, at the session's recent rates."""
        prompt = self.prompt + round(self.growth_per_turn)
        return self.predict(key, prompt, round(self.output_per_turn), now)

    def warm_turn(self) -> Usage:
        """The same turn on a model that has the whole conversation cached."""
        prompt = self.prompt + round(self.growth_per_turn)
        return self._billed(prompt, self.prompt, round(self.output_per_turn))

    def without_switching(
        self, key: str, usage: Usage, now: float, history: HistoryFingerprint, lifetime: int | None
    ) -> Usage:
        """How a turn would have been billed, had one model with this `lifetime` served them all.

        The prompt may be shorter than the last one. That alone breaks no cache: another model
        drops the thinking that it did not write, and has its own tokenizer.
        """
        previous = self.prefixes.get(self.last_key or "")
        expired = now >= self.last_time + (lifetime or self.lifetime)
        if not previous or expired or not history.continues(self.history):
            return usage
        if key == self.last_key and usage.cache_write:
            return usage
        # What a provider with explicit caching billed as plain input was never to be cached.
        plain = usage.input if usage.cache_write else 0
        cacheable = usage.prompt - plain
        cached = min(previous.tokens if usage.cache_write else self.prompt, cacheable)
        if cached <= usage.cache_read:
            return usage
        return usage.with_counts_of(self._billed(cacheable, cached, usage.output, plain))

    def after_turn(
        self, cache: CacheId, usage: Usage, now: float, end: BlockPosition | None
    ) -> "SessionCache":
        turns, growth = self.turns + 1, self.growth_per_turn
        if self.turns:
            growth += (max(usage.prompt - self.prompt, 0) - growth) * _weight(self.turns)
        output = self.output_per_turn + (usage.output - self.output_per_turn) * _weight(turns)
        after = replace(
            self if cache.lifetime else self.with_lifetime_of(usage),
            last_key=cache.key,
            last_time=now,
            prompt=usage.prompt,
            growth_per_turn=growth,
            output_per_turn=output,
            turns=turns,
        )
        # Reads with no write come from a provider that caches the whole prompt by itself.
        automatic = usage.cache_read and not usage.cache_write
        return after.with_prefix(cache, usage.prompt - (0 if automatic else usage.input), now, end)

    def with_lifetime_of(self, usage: Usage) -> "SessionCache":
        if not usage.cache_write or usage.estimated:
            return self
        return replace(self, lifetime=requested_lifetime(usage.cache_write_1h))

    def with_prefix(
        self, cache: CacheId, tokens: int, now: float, end: BlockPosition | None = None
    ) -> "SessionCache":
        others = [item for item in self.prefixes.items() if item[0] != cache.key]
        prefix = CachedPrefix(tokens, now + (cache.lifetime or self.lifetime), end)
        return replace(self, prefixes=dict([*others, (cache.key, prefix)][-_MAX_PREFIXES:]))

    def shortened(self, tokens: int) -> "SessionCache":
        """For when only the first `tokens` of the conversation are as they were."""
        cut = {key: p._replace(tokens=min(p.tokens, tokens)) for key, p in self.prefixes.items()}
        return replace(self, prefixes=cut)

    def without_prefixes(self) -> "SessionCache":
        """After a compaction, no cached prefix is the start of the conversation any more."""
        return replace(self, prefixes={})

    def _billed(self, prompt: int, cached: int, output: int, plain: int = 0) -> Usage:
        if self.lifetime == ONE_HOUR:
            return Usage(plain, output, cached, cache_write_1h=prompt - cached)
        return Usage(plain, output, cached, cache_write_5m=prompt - cached)


def _weight(samples: int) -> float:
    return max(_RECENCY, 1 / samples)
