import pytest

from tests.routing.driver import CAPABLE, EFFICIENT, TROUBLE

IMAGE = [{"role": "user", "content": [{"type": "image", "source": {"data": "AAAA"}}]}]
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def limited(model, **limits):
    return {"id": model, "limits": limits}


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"system": "x" * 4_200}, ("small", "no_signal")),
        ({"system": "x" * 5_000}, (CAPABLE, "fit")),
        ({"messages": IMAGE}, (CAPABLE, "fit")),
        ({"tools": [SEARCH]}, (CAPABLE, "fit")),
        ({"tools": [SEARCH, {"name": "Read"}]}, ("small", "no_signal")),
    ],
)
def test_a_target_is_passed_over_for_one_turn(driver, dead_url, request_, expected):
    local = {"name": "local", "kind": "chat", "base_url": dead_url, "auth": "none"}
    anthropic = local | {"name": "anthropic", "kind": "anthropic"}
    small = limited("small", context_window=1000, vision=False) | {"upstream_model": {"local": "s"}}
    router = driver({"efficient_target": "small"}, others=[small], upstreams=[anthropic, local])
    router.serve()
    decision = router.serve(**request_)
    assert (decision.target, decision.source, decision.flip) == (*expected, False)
    assert router.route() == ("small", "no_signal")


def test_if_no_target_fits_the_decision_stands(driver):
    router = driver(others=[limited(model, vision=False) for model in (CAPABLE, EFFICIENT)])
    assert router.route(messages=IMAGE) == (EFFICIENT, "no_signal")


def test_a_fallback_goes_to_the_other_tier_and_moves_no_pin(driver):
    assert not driver().propose().outage_alternates
    assert not driver({"fallback": False}).propose().alternates
    router = driver({"fallback": True})
    router.serve(TROUBLE)
    routed = router.propose()
    fallen = router.commit(router.core.fall_back(routed, *routed.alternates)).decision
    assert (fallen.target, fallen.tier, fallen.source) == (EFFICIENT, "efficient", "fallback")
    assert router.route() == (CAPABLE, "sticky")
