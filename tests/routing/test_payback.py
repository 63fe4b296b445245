"""Per million tokens, Opus 5.5 is $0.20 read, $5 written and $20 out. Sonnet 5.5 is half that."""

import pytest

from shunt.wire.usage import Usage
from tests.routing.driver import CAPABLE, EDITING, EFFICIENT, TROUBLE

AWARE = {"deescalate": "cache_aware"}
# A rewrite on Sonnet costs 2.4 * 10,000, and each turn there saves 0.1 * 10,000 + 10 * 500.
SMALL = Usage(output=500, cache_write_5m=10_000)
# Here it costs 2.4 * 100,000, and a turn saves 0.1 * 100,000 + 10 * 500: 16 turns.
LARGE = Usage(output=500, cache_write_5m=100_000)


def settled(router, usage, turns=3):
    for _ in range(turns):
        router.serve(TROUBLE, usage=usage)
    return router


def turns_until_down(router):
    targets = (router.serve(EDITING, usage=SMALL).target for _ in range(50))
    return next(number for number, target in enumerate(targets, 1) if target == EFFICIENT)


def test_it_comes_down_when_the_rewrite_is_earned_back(driver):
    decision = settled(driver(AWARE), SMALL).serve(EDITING)
    assert (decision.target, decision.source, decision.flip) == (EFFICIENT, "cache_payback", True)
    assert "$0.02 cache rewrite pays back in 4.0 turns" in decision.reason


def test_it_stays_while_that_takes_too_long(driver):
    decision = settled(driver(AWARE), LARGE).serve(EDITING)
    assert (decision.target, decision.source) == (CAPABLE, "sticky")
    assert "$0.24 cache rewrite pays back in 16.0 turns" in decision.reason
    assert settled(driver(AWARE | {"payback_turns": 17}), LARGE).serve(EDITING).flip


@pytest.mark.parametrize(
    ("usage", "source"), [(LARGE, "cache_cold"), (Usage(cache_write_1h=100_000), "sticky")]
)
def test_an_expired_cache_is_nothing_to_lose(driver, usage, source):
    router = settled(driver(AWARE), usage)
    router.time += 301
    assert router.route(EDITING)[1] == source


def test_a_cache_that_is_still_warm_on_the_efficient_tier_counts(driver):
    router = driver(AWARE)
    router.serve(usage=LARGE, cache_control={"type": "ephemeral"})
    routed = settled(router, LARGE).propose(EDITING)
    assert (routed.decision.source, routed.return_to) == ("cache_payback", (0, 0))


@pytest.mark.parametrize(
    ("calls", "target"),
    [
        ("Read Read Edit", CAPABLE),
        ("Bash Read Edit", EFFICIENT),
        ("Read Read .", EFFICIENT),
        ("Edit Edit! Edit", CAPABLE),
        ("Edit Bash! .", CAPABLE),
    ],
)
def test_the_trouble_must_be_over(driver, calls, target):
    assert settled(driver(AWARE), SMALL).serve(calls).target == target


def test_each_return_doubles_the_dwell_and_none_is_delayed(driver):
    router, dwells = driver(AWARE), []
    for _ in range(3):
        assert router.serve(TROUBLE, usage=SMALL).target == CAPABLE
        dwells.append(turns_until_down(router))
    assert dwells == [3, 6, 12]


def test_the_hold_comes_first(driver):
    router = driver(AWARE | {"capable_hold_turns": 5})
    router.serve(usage=SMALL)
    assert turns_until_down(settled(router, SMALL, turns=1)) == 6


def test_coming_down_ends_the_compaction_latch(driver):
    router = driver(AWARE)
    router.serve(usage=SMALL, headers={"context-compacted": "auto"})
    assert turns_until_down(router) == 3
    assert router.route(EDITING) == (EFFICIENT, "fall_open")


@pytest.mark.parametrize(("pause", "target"), [(10, CAPABLE), (400, EFFICIENT)])
def test_a_compaction_stays_on_the_warm_model_if_that_is_cheaper(driver, pause, target):
    router = settled(driver(AWARE), LARGE)
    router.time += pause
    assert router.serve(headers={"request-class": "compaction"}).target == target


def test_a_provider_that_caches_by_itself_has_the_whole_prompt_cached(driver):
    router = driver(AWARE)
    router.serve(usage=Usage(input=99_000, output=500, cache_read=1000))
    assert settled(router, LARGE).route(EDITING) == (EFFICIENT, "cache_payback")


@pytest.mark.parametrize(("minutes", "source"), [(10, "sticky"), (31, "cache_cold")])
def test_gpt_5_6_keeps_its_cache_for_half_an_hour(driver, minutes, source):
    tiers = {"capable_target": "gpt-5.6-sol", "efficient_target": "gpt-5.6-terra"}
    router = settled(driver(AWARE | tiers | {"payback_turns": 1}), LARGE)
    router.time += 60 * minutes
    assert router.route(EDITING)[1] == source
