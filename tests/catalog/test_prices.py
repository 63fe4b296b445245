import pytest

from shunt.catalog.prices import Price, list_price, on_another_model
from shunt.wire.usage import Usage

AT = 1_798_000_000
MIXED = Usage(10_000, 2_000, cache_read=100_000, cache_write_5m=20_000, cache_write_1h=30_000)


@pytest.mark.parametrize("model", ["claude-opus-4-8", "anthropic/claude-opus-4.8"])
def test_each_kind_of_token_has_its_rate(model):
    price = list_price(model, None, AT)
    assert price.cost(MIXED) == pytest.approx(0.05 + 0.05 + 0.05 + 0.125 + 0.30)
    assert not price.assumed


def test_a_long_prompt_makes_the_whole_call_cost_more():
    price = list_price("claude-sonnet-4-5-20250929", None, AT)
    assert price.cost(Usage(input=200_000)) == pytest.approx(0.60)
    assert price.cost(Usage(input=200_000, cache_read=100_000)) == pytest.approx(1.20 + 0.06)


def test_a_flip_can_lose_money():
    opus, sonnet = (list_price(f"claude-{name}-5-5", None, AT) for name in ("opus", "sonnet"))
    staying = opus.cost(Usage(output=500, cache_read=100_000))
    flipping = sonnet.cost(Usage(output=500, cache_write_5m=100_000))
    assert (staying, flipping) == pytest.approx((0.03, 0.255))


def test_a_new_claude_id_borrows_the_newest_price_and_not_its_prefixs():
    new, newest = (list_price(f"claude-opus-5-{minor}", None, AT) for minor in (99, 6))
    assert (new.assumed, newest.assumed) == (True, False)
    assert (
        new.cost(MIXED) == newest.cost(MIXED) != list_price("claude-opus-5", None, AT).cost(MIXED)
    )


@pytest.mark.parametrize("model", ["local", "gpt-unheard-of", "claude-limerick-1", ""])
def test_any_other_unknown_model_has_no_price(model):
    assert list_price(model, None, AT) is None


def test_missing_cache_rates_are_filled_in():
    assert Price.of(2, 10) == Price(2, 10, 2, 2, 2)
    assert Price.of(2, 10, 0.2, 2.5) == Price(2, 10, 0.2, 2.5, 4)


@pytest.mark.parametrize(("version", "speed"), [("5", None), ("5-1", None), ("5-2", "fast")])
def test_a_borrowed_price_does_not_bring_fast_mode_with_it(version, speed):
    price = list_price(f"claude-mythos-{version}", None, AT)
    assert on_another_model(Usage(output=1, speed="fast"), price).speed == speed
