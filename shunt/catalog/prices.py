"""What a call costs. List prices are USD per million tokens, from the data in genai-prices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from shunt.catalog.claude import facts_of, family_and_version, is_claude
from shunt.wire.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# Some providers charge by the time of day, in steps no finer than this.
_PRICE_PERIOD_SECONDS = 1800
_PROVIDER_IDS = {"chatgpt": "openai", "gemini": "google"}
_RATE_KEYS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
# Anthropic and OpenAI both charge this, in USD for each search.
_WEB_SEARCH_USD = 0.01
# Anthropic's surcharges, as factors on every token's rate.
_FAST_MODE_FACTOR = 2
_REGION_FACTORS = {"us": 1.1}
# OpenAI's usual factors, for a model whose own are not in the data.
_SERVICE_TIERS = (("flex", 0.5), ("priority", 2.0), ("fast", 2.0), ("ultrafast", 3.0))
# The data dates tier rates from the day they were checked, although they applied earlier.
_TIERS_LISTED_FROM = datetime(2026, 10, 15, tzinfo=UTC)


@dataclass(frozen=True)
class Price:
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    # The rates for a whole call whose prompt is over each number of tokens, lowest threshold first.
    long_context: tuple[tuple[int, "Price"], ...] = ()
    # Borrowed from the newest priced model of the same Claude family.
    assumed: bool = False
    # The rates come from the config, and override the cost that a vendor reports.
    configured: bool = False
    web_search: float = _WEB_SEARCH_USD
    # From `ModelFacts.fast_mode`, which also decides whether the model is sent `speed`.
    has_fast_mode: bool = False
    # The factor on the rates for each service tier that has one.
    service_tiers: tuple[tuple[str, float], ...] = _SERVICE_TIERS

    @classmethod
    def of(
        cls,
        input: float,
        output: float,
        cache_read: float | None = None,
        cache_write: float | None = None,
        cache_write_1h: float | None = None,
    ) -> "Price":
        """Fills in the cache rates. A provider that names none bills cached tokens as input."""
        write = input if cache_write is None else cache_write
        if cache_write_1h is None:
            cache_write_1h = 2 * input if write > input else write
        read = input if cache_read is None else cache_read
        return cls(input, output, read, write, cache_write_1h)

    def overriding(self, listed: "Price | None") -> "Price":
        """Mark these rates as configured, and take the surcharges from the `listed` price."""
        listed = listed or self
        return replace(
            self,
            configured=True,
            web_search=listed.web_search,
            has_fast_mode=listed.has_fast_mode,
            service_tiers=listed.service_tiers,
        )

    def cost(self, usage: Usage) -> float:
        """The cost of this model's own work. The function `cost` adds the rest of a call."""
        rates = self
        for threshold, higher in self.long_context:
            if usage.prompt > threshold:
                rates = higher
        usd = (
            usage.input * rates.input
            + usage.output * rates.output
            + usage.cache_read * rates.cache_read
            + usage.cache_write_5m * rates.cache_write
            + usage.cache_write_1h * rates.cache_write_1h
        ) / 1e6
        if usage.speed == "fast":
            usd *= _FAST_MODE_FACTOR
        if usage.inference_geo:
            usd *= _REGION_FACTORS.get(usage.inference_geo, 1)
        if usage.service_tier:
            usd *= dict(self.service_tiers).get(usage.service_tier, 1)
        return usd + usage.web_searches * self.web_search

    @property
    def blended(self) -> float:
        """One figure for ranking models: the cost of a typical agent turn."""
        return self.cost(Usage(output=500, cache_read=50_000, cache_write_5m=2_000))


def list_price(model: str, provider: str | None, at: float) -> Price | None:
    """The price at Unix time `at`; None if the model is unknown."""
    return _price(model, provider, int(at // _PRICE_PERIOD_SECONDS))


def listed_window(model: str, provider: str | None) -> int | None:
    entry = _find_entry(model, provider)
    return entry.info.context_window if entry else None


@lru_cache(maxsize=1024)
def _price(model: str, provider: str | None, period: int) -> Price | None:
    if not (entry := _find_entry(model, provider)):
        return None
    info, when = entry.info, datetime.fromtimestamp(period * _PRICE_PERIOD_SECONDS, UTC)
    listed = info.get_prices(when)
    rates: list[Any] = [getattr(listed, f"{key}_mtok") for key in _RATE_KEYS]
    if rates[0] is None:
        return None
    if not is_claude(model) and rates[-1] is None:
        rates[-1] = rates[-2]  # Only Anthropic has a separate rate for one-hour writes.

    def over(tokens: int) -> Price:
        input, output, *cached = (_rate(rate, tokens) for rate in rates)
        return Price.of(input or 0, output or 0, *cached)

    thresholds = sorted({tier.start for rate in rates for tier in getattr(rate, "tiers", ())})
    per_thousand = _rate(getattr(listed, "web_searches_kcount", None), 0)
    return replace(
        over(0),
        long_context=tuple((tokens, over(tokens)) for tokens in thresholds),
        assumed=entry.assumed,
        web_search=_WEB_SEARCH_USD if per_thousand is None else per_thousand / 1000,
        has_fast_mode=bool((facts := facts_of(model)) and facts.fast_mode),
        service_tiers=_service_tiers(entry, max(when, _TIERS_LISTED_FROM)),
    )


def _service_tiers(entry: "_PriceEntry", when: datetime) -> tuple[tuple[str, float], ...]:
    """A tier scales all of a model's rates alike, so the input rate gives its factor."""
    info = entry.info
    factors = dict(_SERVICE_TIERS if entry.provider in ("openai", "azure") else ())
    usual = _rate(info.get_prices(when).input_mtok, 0)
    for variant in info.price_variants or ():
        if usual and (tier := variant.when.get("service_tier")):
            factors[tier] = (_rate(info.get_prices(when, variant.when).input_mtok, 0) or 0) / usual
    return tuple(factors.items())


def _rate(listed: Any, over_tokens: int) -> float | None:
    if hasattr(listed, "tiers"):
        reached = [tier.price for tier in listed.tiers if tier.start <= over_tokens]
        listed = reached[-1] if reached else listed.base
    return None if listed is None else float(listed)


class _PriceEntry(NamedTuple):
    """A model's entry in the price data."""

    info: "ModelInfo"
    provider: str
    # The entry belongs to another model of the same family.
    assumed: bool = False


@lru_cache(maxsize=256)
def _find_entry(model: str, provider: str | None) -> _PriceEntry | None:
    from genai_prices.data import providers  # Slow, and most commands need no price.

    by_id = {known.id: known for known in providers}
    # The data matches Claude ids by prefix, which would price Opus 5.6 as Opus 5.
    if wanted := family_and_version(model):
        family = {
            found[1]: info
            for info in by_id["anthropic"].models
            if (found := family_and_version(info.id)) and found[0] == wanted[0]
        }
        if family:
            nearest = family.get(wanted[1], family[max(family)])
            return _PriceEntry(nearest, "anthropic", assumed=wanted[1] not in family)
    model = model.lower()
    host = by_id.get(_PROVIDER_IDS.get(provider or "", provider or ""))
    vendors = (each for each in providers if each.model_match and each.model_match.is_match(model))
    for candidate in (host, next(vendors, None)):
        if candidate and (info := candidate.find_model(model, all_providers=providers)):
            return _PriceEntry(info, candidate.id)
    return None


# Finds the price of a model that a vendor names in its usage.
PriceOf = Callable[[str], Price | None]


def cost(usage: Usage, price: Price | None, price_of: PriceOf) -> float | None:
    """The cost in USD of a call to the model with this `price`, or None if it is unknown."""
    if usage.is_empty:
        return 0
    if not price:
        return usage.billed_usd
    # Some gateways report a cost of zero for every call.
    if usage.billed_usd and not price.configured:
        return usage.billed_usd
    # The region applies to the whole call, but fast mode does not apply to an advisor.
    extra = (
        replace(part, inference_geo=usage.inference_geo, speed=None if part.model else usage.speed)
        for part in usage.extra
    )
    return sum(
        ((price_of(part.model) if part.model else None) or price).cost(part)
        for part in (usage, *extra)
    )


def on_another_model(usage: Usage, price: Price | None) -> Usage:
    """The same call, had the model with this `price` served it instead."""
    if not (usage.billed_usd is not None or usage.model or usage.speed):
        return usage
    speed = usage.speed if price and price.has_fast_mode else None
    return replace(usage, billed_usd=None, model=None, speed=speed)
