from tests.routing.driver import CAPABLE, EFFICIENT, TROUBLE

RANDOM = {"type": "random", "targets": [CAPABLE, EFFICIENT]}


def draws(router, **request):
    return [router.serve(**{"session": f"s{n}", **request}).target for n in range(400)]


def test_a_session_keeps_its_draw_in_any_process(driver):
    router = driver(RANDOM)
    assert router.serve().source == "random_session"
    assert draws(router) == draws(router) == draws(driver(RANDOM))
    assert draws(router) != draws(driver(RANDOM | {"seed": 1}))


def test_weights_set_the_shares(driver):
    assert 70 < draws(driver(RANDOM | {"weights": [1, 3]})).count(CAPABLE) < 130
    assert set(draws(driver(RANDOM | {"weights": [0, 1]}))) == {EFFICIENT}


def test_each_turn_draws_anew_by_request_or_without_a_session(driver):
    by_request = driver(RANDOM | {"affinity": "request"})
    assert set(draws(by_request, session="one")) == {CAPABLE, EFFICIENT}
    assert set(draws(driver(RANDOM), session=None)) == {CAPABLE, EFFICIENT}
    assert len(set(draws(by_request, token_count=True))) == 1


def test_noop_names_no_target(driver):
    assert driver({"type": "noop"}).route() == (None, "noop")


def test_the_overlay_takes_delegated_turns_before_the_router(driver):
    overlay = {"type": "passthrough", "target": "small", "by_type": {"Plan": "planner"}}
    router = driver(entry={"subagents": overlay})
    agent = {"agent-id": "a"}
    assert router.route(TROUBLE, headers=agent) == ("small", "subagent")
    assert router.route(headers={"request-class": "workflow"}) == ("small", "subagent")
    assert router.route(headers=agent | {"agent-type": "Plan"}) == ("planner", "subagent_type")
    assert router.route(headers=agent | {"request-class": "main"}) == (EFFICIENT, "no_signal")
