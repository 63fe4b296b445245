import pytest

from tests.routing.driver import CAPABLE, EFFICIENT, TROUBLE

HAIKU = "claude-haiku-4-5"
TOOLS = [{"name": "Read", "input_schema": {}}]
COMPACTION = {"request-class": "compaction"}


def asking_for(**properties):
    schema = {"properties": {name: {"type": kind} for name, kind in properties.items()}}
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


@pytest.mark.parametrize(
    ("request_", "kind"),
    [
        ({"max_tokens": 1}, "probe"),
        ({"max_tokens": 4, "tools": TOOLS}, "probe"),
        ({"max_tokens": 5, "tools": TOOLS}, "main"),
        ({"max_tokens": 0}, "main"),
        ({"max_tokens": None}, "main"),
        (asking_for(title="string"), "title_gen"),
        (asking_for(title="string") | {"tools": TOOLS}, "main"),
        (asking_for(title="string", body="string"), "main"),
        (asking_for(title="number"), "main"),
        ({"headers": COMPACTION, "tools": TOOLS}, "compaction"),
        ({"max_tokens": 256, "calls": "."}, "classifier"),
        ({"max_tokens": 257}, "main"),
        ({"max_tokens": 256, "calls": ". ."}, "main"),
    ],
)
def test_the_rules(driver, request_, kind):
    router = driver()
    router.serve(TROUBLE)
    routed = router.commit(router.propose(**request_))
    expected = (CAPABLE, "sticky") if kind == "main" else (EFFICIENT, f"aux_{kind}")
    assert (routed.kind, routed.decision.target, routed.decision.source) == (kind, *expected)
    assert router.route() == (CAPABLE, "sticky")


def test_an_auxiliary_turn_keeps_no_pin_alive(driver):
    router = driver({"session_ttl_seconds": 100})
    router.serve(TROUBLE)
    router.time += 90
    router.serve(max_tokens=1)
    router.time += 20
    assert router.route() == (EFFICIENT, "no_signal")


def test_a_kind_has_its_own_target_or_the_common_one(driver):
    router = driver(auxiliary={"target": CAPABLE, "targets": {"probe": HAIKU}})
    assert [router.serve(max_tokens=limit).target for limit in (1, 100)] == [HAIKU, CAPABLE]


def test_a_kind_that_is_off_leaves_the_turn_to_the_next_rule(driver):
    assert driver(auxiliary={"kinds": ["classifier"]}).propose(max_tokens=1).kind == "classifier"
    assert driver(auxiliary={"kinds": []}).propose(max_tokens=1).kind == "main"


@pytest.mark.parametrize(("scope", "target"), [("routers", CAPABLE), ("all", HAIKU)])
def test_a_plain_id_is_caught_only_on_request(driver, scope, target):
    router = driver(auxiliary={"target": HAIKU, "scope": scope})
    assert router.serve(model=CAPABLE, max_tokens=1).target == target


def test_a_compaction_too_long_for_its_target_goes_to_the_pinned_one(driver):
    router = driver(auxiliary={"target": HAIKU})
    router.serve()
    assert router.route(headers=COMPACTION) == (HAIKU, "aux_compaction")
    assert router.route(headers=COMPACTION, system="x" * 1_000_000) == (EFFICIENT, "aux_compaction")
