"""The tokens and charges of one call, and their conversion to and from OpenAI's form."""

from dataclasses import dataclass, replace
from functools import partial

from shunt.wire.json_values import amount_at, count_at, object_at, objects_in, present, string_at
from shunt.wire.jsonio import Json

TOKEN_KINDS = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")
_MAX_NAME_LENGTH = 100
_MAX_ITERATIONS = 1000
# Vendors' names for the standard speed, service tier or region.
_USUAL = ("", "standard", "default", "auto", "global", "not_available")
# What each API calls its input and its output.
CHAT_COUNTS = ("prompt_tokens", "completion_tokens")
RESPONSES_COUNTS = ("input_tokens", "output_tokens")

# The names of the tier that is charged at the list price. Groq's is "on_demand".
_STANDARD_TIERS = ("", "auto", "default", "standard", "on_demand")
_TICKS_PER_USD = 10**10
# Higher than the limit on counts, because xAI reports its charge in ticks.
_MAX_CHARGE = 2**60


@dataclass(frozen=True)
class Usage:
    """Counted as Anthropic does: unlike OpenAI's, `input` excludes cached tokens."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0
    web_searches: int = 0
    # These three change the rates. None means the standard rate.
    speed: str | None = None
    service_tier: str | None = None
    inference_geo: str | None = None
    # Set where the vendor names the model that did the work: an advisor, or its own fallback.
    model: str | None = None
    # Work that is billed on top of the counts above, such as an advisor's or a compaction's.
    extra: tuple["Usage", ...] = ()
    # The whole charge, from a vendor that reports it.
    billed_usd: float | None = None
    # At least one count is shunt's estimate, because the vendor reported none.
    estimated: bool = False

    @property
    def cache_write(self) -> int:
        return self.cache_write_5m + self.cache_write_1h

    @property
    def prompt(self) -> int:
        """All input, however it was billed."""
        return self.input + self.cache_read + self.cache_write

    @property
    def is_empty(self) -> bool:
        return not any((self.prompt, self.output, self.web_searches, self.extra, self.billed_usd))

    def with_counts_of(self, other: "Usage") -> "Usage":
        """A copy with the token counts of `other`. If they differ, `billed_usd` is dropped."""
        counts = {name: getattr(other, name) for name in TOKEN_KINDS}
        if all(getattr(self, name) == count for name, count in counts.items()):
            return self
        return replace(self, billed_usd=None, **counts)

    def total(self, kind: str) -> int:
        """The tokens of one of `TOKEN_KINDS`, with those of the extra work."""
        return sum(getattr(part, kind) for part in (self, *self.extra))

    @classmethod
    def read(cls, usage: Json) -> "Usage":
        """Read a Messages `usage` object, ignoring invalid values."""
        model, extra = _iterations(usage.get("iterations"))
        # With the user's own provider key (BYOK), OpenRouter's `cost` is only its fee.
        billed = None if usage.get("is_byok") is True else amount_at(usage, "cost")
        return cls(
            *_token_counts(usage),
            web_searches=count_at(usage.get("server_tool_use"), "web_search_requests"),
            speed=_name(usage.get("speed")),
            service_tier=_name(usage.get("service_tier")),
            inference_geo=_name(usage.get("inference_geo")),
            model=model,
            extra=extra,
            billed_usd=billed,
        )


def _name(value: object) -> str | None:
    """A model, speed, tier or region. None for the standard one."""
    return value[:_MAX_NAME_LENGTH] if isinstance(value, str) and value not in _USUAL else None


def _token_counts(usage: Json) -> tuple[int, int, int, int, int]:
    written = count_at(usage, "cache_creation_input_tokens")
    for_an_hour = min(count_at(usage.get("cache_creation"), "ephemeral_1h_input_tokens"), written)
    return (
        count_at(usage, "input_tokens"),
        count_at(usage, "output_tokens"),
        count_at(usage, "cache_read_input_tokens"),
        written - for_an_hour,
        for_an_hour,
    )


def _iterations(listed: object) -> tuple[str | None, tuple[Usage, ...]]:
    """The model that the vendor fell back to, and the work that the top-level counts leave out."""
    if not isinstance(listed, list):
        return None, ()
    entries = objects_in(listed[:_MAX_ITERATIONS])
    fallbacks = (_name(e.get("model")) for e in entries if e.get("type") == "fallback_message")
    fallback = next(fallbacks, None)

    def is_extra(entry: Json) -> bool:
        if entry.get("type", "message") != "message":
            return bool(entry["type"] != "fallback_message")
        declined = fallback is not None and _name(entry.get("model")) != fallback
        # A refusal before any output is seldom billed, and the usage does not say whether it was.
        return declined and count_at(entry, "output_tokens") > 0

    extra = filter(is_extra, entries)
    return fallback, tuple(Usage(*_token_counts(e), model=_name(e.get("model"))) for e in extra)


def usage_from_openai(usage: Json, names: tuple[str, str]) -> Json:
    """Convert OpenAI's `usage` to the Messages form. Missing counts are zero."""
    prompt, output = (count_at(usage, name) for name in names)
    cache, spent = (object_at(usage, f"{name}_details") for name in names)
    read = (
        count_at(cache, "cached_tokens")
        or count_at(usage, "prompt_cache_hit_tokens")  # DeepSeek
        or count_at(usage, "cached_tokens")  # Moonshot
    )
    written = count_at(cache, "cache_write_tokens")
    written = written or count_at(usage, "cache_creation_input_tokens")
    counts: Json = {
        "input_tokens": max(prompt - read - written, 0),
        "cache_creation_input_tokens": written,
        "cache_read_input_tokens": read,
        # Gemini counts its thinking in the total only, and bills it as output.
        "output_tokens": max(output, count_at(usage, "total_tokens") - prompt if prompt else 0),
    }
    if thinking := count_at(spent, "reasoning_tokens"):
        counts["output_tokens_details"] = {"thinking_tokens": thinking}
    return counts | search_usage(_reported_searches(usage)) | present(cost=_billed(usage))


def usage_of_response(response: Json) -> Json:
    """All that a finished Responses reply reports about its usage."""
    searches = count_at(object_at(response, "tool_usage").get("web_search"), "num_requests")
    counts = usage_from_openai(object_at(response, "usage"), RESPONSES_COUNTS)
    return search_usage(searches) | counts | tier_usage(response)


def usage_from_codex(counts: Json, searches: int, service_tier: object) -> Usage:
    """From the counts in a Codex log, whose input includes cache reads and writes."""
    prompt, output = count_at(counts, "input_tokens"), count_at(counts, "output_tokens")
    read = min(count_at(counts, "cached_input_tokens"), prompt)
    written = min(count_at(counts, "cache_write_input_tokens"), prompt - read)
    tier = _name(service_tier)
    return Usage(prompt - read - written, output, read, written, 0, searches, service_tier=tier)


def tier_usage(reply: Json) -> Json:
    """The usage field for the tier that served `reply`; nothing for the standard one."""
    tier = string_at(reply, "service_tier")
    return {} if tier in _STANDARD_TIERS else {"service_tier": tier}


def search_usage(count: int) -> Json:
    # Anthropic's SDK requires both counts.
    used = {"web_search_requests": count, "web_fetch_requests": 0}
    return {"server_tool_use": used} if count else {}


def is_billed_search(call: Json) -> bool:
    """Whether a `web_search_call` item is billed. Opening or searching within a page is free."""
    action = object_at(call, "action").get("type", "search")
    return action == "search" and call.get("status") != "failed"


def _reported_searches(usage: Json) -> int:
    return (
        count_at(usage.get("server_tool_use"), "web_search_requests")  # OpenRouter
        or count_at(usage.get("server_tool_use_details"), "web_search_requests")
        or count_at(usage.get("server_side_tool_usage_details"), "web_search_calls")  # xAI
    )


def _billed(usage: Json) -> float | None:
    """The whole charge in USD, if the vendor reports it."""
    charge_at = partial(amount_at, limit=_MAX_CHARGE)
    if (ticks := charge_at(usage, "cost_in_usd_ticks")) is not None:  # xAI
        return ticks / _TICKS_PER_USD
    if breakdown := object_at(usage, "cost"):  # Perplexity
        return charge_at(breakdown, "total_cost")
    cost = charge_at(usage, "cost")
    if usage.get("is_byok") is not True:
        return cost
    # On the user's own provider key, `cost` is only OpenRouter's fee.
    inference = charge_at(object_at(usage, "cost_details"), "upstream_inference_cost")
    return inference + (cost or 0) if inference else None


def usage_to_openai(counts: Json, names: tuple[str, str]) -> Json:
    usage = Usage.read(counts)
    prompt, output = names
    thinking = count_at(object_at(counts, "output_tokens_details"), "thinking_tokens")
    return {
        prompt: usage.prompt,
        f"{prompt}_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
        },
        output: usage.output,
        f"{output}_details": {"reasoning_tokens": thinking},
        "total_tokens": usage.prompt + usage.output,
    }
