"""Routers from outside the package, written to the interface that CONTRIBUTING.md offers."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import pytest

from shunt.config.routers.base import RouterSection, Tier
from shunt.routing import transitions
from shunt.routing.decision import Decision
from shunt.routing.registry import ALGORITHMS
from shunt.routing.router import Router
from shunt.wire.usage import Usage
from tests.routing.driver import CAPABLE, EFFICIENT, conversation

WRITTEN = Usage(output=500, cache_write_5m=10_000)
MARKED = {"cache_control": {"type": "ephemeral"}}


class Counting(RouterSection):
    type: Literal["counting"]

    def target_keys(self):
        return {"target": EFFICIENT}

    def default(self):
        return EFFICIENT, "counted"


@dataclass
class DataclassPin:
    real: int


class TuplePin(NamedTuple):
    real: int


class OpaquePin:
    def __init__(self, real):
        self.real = real


@pytest.fixture
def counting(driver, monkeypatch):
    """A router that counts turns in a pin of this type. Like an `int`, each has a `real`."""

    def start(pin_type):
        class CountingRouter(Router[Counting, pin_type]):
            async def decide(self, turn, host):
                def update(state):
                    state.pin = pin_type(state.pin.real + 1 if state.pin else 1)

                pin = self.recall(turn).pin
                reason = f"{type(pin).__name__} {pin.real}" if pin else "no pin"
                return Decision(EFFICIENT, "counted", reason, update=update)

        monkeypatch.setitem(ALGORITHMS, Counting, CountingRouter)
        return driver({"type": "counting"})

    return start


@pytest.mark.parametrize("pin_type", [DataclassPin, TuplePin, int])
def test_a_pin_comes_back_from_a_restart_with_its_type(counting, pin_type):
    router, reasons = counting(pin_type), []
    for restarts in (0, 0, 1, 2):
        for _ in range(restarts):
            router.restart()
        reasons.append(router.serve().reason)
    assert reasons == ["no pin", *(f"{pin_type.__name__} {count}" for count in (1, 2, 3))]


def test_an_update_runs_only_when_its_turn_is_accepted_and_on_the_pin_of_that_moment(counting):
    router = counting(int)
    _refused, *accepted = (router.propose() for _ in range(3))
    for routed in accepted:
        router.commit(routed)
    assert router.serve().reason == "int 2"


def test_a_pin_that_json_cannot_hold_works_until_a_restart_and_spoils_nothing_else(counting):
    router = counting(OpaquePin)
    assert [router.serve().reason for _ in range(3)] == ["no pin", "OpaquePin 1", "OpaquePin 2"]
    router.restart()
    assert [router.serve().reason for _ in range(2)] == ["no pin", "OpaquePin 1"]
    [(_, state)] = router.core.sessions.items()
    assert state.summary.turns == 5


class Ladder(RouterSection):
    type: Literal["ladder"]
    # A name, a target and an effort for each.
    rungs: list[list[str]]

    def target_keys(self):
        return {f"rungs[{at}]": tier.target for at, tier in enumerate(self.ordered_tiers())}

    def ordered_tiers(self):
        return [Tier(*rung) for rung in self.rungs]

    def default(self):
        return self.rungs[0][1], "named"


class LadderRouter(Router[Ladder, None]):
    """Goes to the tier that the latest prompt names."""

    async def decide(self, turn, host):
        named = turn.features.latest_prompt.text
        tier = next(tier for tier in self.config.ordered_tiers() if tier.name == named)
        return Decision(tier.target, "named", "The prompt names it", tier=tier.name)


THREE_TIERS = [["low", EFFICIENT], ["middle", CAPABLE, "low"], ["top", CAPABLE, "high"]]


@pytest.fixture
def ladder(driver, monkeypatch):
    monkeypatch.setitem(ALGORITHMS, Ladder, LadderRouter)
    return lambda rungs, **tables: driver({"type": "ladder", "rungs": rungs}, **tables)


def propose_on(router, tier):
    messages = [*conversation(".")[:-1], {"role": "user", "content": tier}]
    return router.propose(messages=messages, **MARKED)


def model_and_effort(route):
    [step] = route.chain
    return step.model, step.effort


def test_each_tier_is_served_at_its_effort_and_measured_against_the_strongest(ladder):
    router = ladder(THREE_TIERS)
    turns = [propose_on(router, tier) for tier in ("low", "middle", "top")]
    assert [(routed.decision.tier, *model_and_effort(routed.route)) for routed in turns] == [
        ("low", EFFICIENT, None),
        ("middle", CAPABLE, "low"),
        ("top", CAPABLE, "high"),
    ]
    assert {model_and_effort(routed.baseline) for routed in turns} == {(CAPABLE, "high")}


def caches_after(router, *tiers):
    """How many caches the session has once it has had a turn on each of the tiers."""
    for tier in tiers:
        routed = router.commit(propose_on(router, tier), WRITTEN)
    ref = routed.state_ref
    return len(ref.read(router.core.sessions.get(ref.key), router.time).cache.prefixes)


def test_two_efforts_of_one_model_have_a_cache_each(ladder):
    router = ladder(THREE_TIERS)
    assert caches_after(router, "middle", "top") == 2
    assert [propose_on(router, tier).return_to for tier in ("middle", "top")] == [(2, 0), None]


def test_the_baseline_is_spared_the_rewrite_that_a_change_of_effort_costs(ladder):
    router = ladder(THREE_TIERS)
    router.commit(propose_on(router, "middle"), WRITTEN)
    baseline = router.core.baseline_usage(
        propose_on(router, "top"), transitions.ServedCall(WRITTEN)
    )
    assert baseline == Usage(output=500, cache_read=10_000)


@pytest.mark.parametrize(("effort", "caches"), [("high", 1), ("low", 2)])
def test_two_ids_share_a_cache_if_they_come_to_one_model_at_one_effort(ladder, effort, caches):
    alias = {"model": "alias", "provider": "anthropic", "upstream_model": CAPABLE, "effort": effort}
    router = ladder([["by alias", "alias"], ["by name", CAPABLE, "high"]], routes=[alias])
    assert caches_after(router, "by alias", "by name") == caches
    assert propose_on(router, "by alias").return_to == (None if caches == 1 else (2, 0))
