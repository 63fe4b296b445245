"""Whole conversations in each API, against upstreams that refuse a broken history."""

from itertools import combinations, cycle

import pytest

from tests.support.agents import AGENTS
from tests.support.judges import ADVISOR, CAPABILITY, ESCALATION, chance, escalate, with_judge
from tests.support.turns import OPUS, SONNET, entry, keyed
from tests.support.upstream import Raw, Reply, in_order

# Each vendor's API and model.
VENDORS = {
    "claude": ("anthropic", SONNET),
    "glm": ("anthropic", "glm-5"),
    "responses": ("responses", "gpt-5.5"),
    "chat": ("chat", "gpt-5.5"),
}
WORKING = Reply("Looking.", [("Read", {"path": "a"}), ("Read", {})], "First the files.")
DONE = Reply("Done.", thinking="That is all.")

pytestmark = pytest.mark.parametrize("client", AGENTS)
each_vendor = pytest.mark.parametrize("vendor", VENDORS)


@pytest.fixture
def converse(serve, upstreams, judge, client, stream):
    """Starts a task under a router. Returns the agent, and the weak and the strong upstream."""
    servers = upstreams(in_order(WORKING)), upstreams(in_order(WORKING))

    def start(router, weak, strong="claude"):
        config = with_judge(router, judge)
        for target, vendor, server in zip((SONNET, OPUS), (weak, strong), servers, strict=True):
            kind, model = VENDORS[vendor]
            config += keyed(target, server, kind) + entry(target, **{target: model})
        agent = AGENTS[client](serve(config), stream)
        agent.say("Fix the bug")
        return agent, *servers

    yield start
    assert [server.refusals for server in servers] == [[], []]


@pytest.mark.parametrize(
    "stream", [True, pytest.param(False, marks=pytest.mark.real)], ids=["streamed", "whole"]
)
@pytest.mark.parametrize(("weak", "strong"), list(combinations(VENDORS, 2)))
def test_a_conversation_survives_a_switch_on_every_turn(converse, judge, weak, strong):
    verdicts = cycle([chance(1), chance(0)])
    judge.script = lambda request: next(verdicts)
    agent, _, _ = converse(CAPABILITY, weak, strong)
    assert [agent.turn().route[0] for _ in range(4)] == [SONNET, OPUS] * 2


@each_vendor
def test_a_conversation_goes_on_after_a_redo(converse, judge, vendor):
    judge.script = in_order(Reply("REDO Read more."), Reply("APPROVE"))
    agent, executor, _ = converse(ADVISOR + "max_reviews = 2\ngate_stall_turns = 1\n", vendor)
    executor.script = in_order(WORKING, WORKING, WORKING, DONE)
    sources = [agent.turn().route[1] for _ in range(3)]
    agent.say("Thank you")
    assert sources == ["advisor_pass", "advisor_redo", "advisor_approve"]
    assert agent.turn().route[1] == "advisor_exhausted"


@each_vendor
def test_a_conversation_survives_an_outage_and_an_escalation(converse, judge, vendor):
    judge.script = in_order(escalate(True))
    agent, weak, _ = converse(ESCALATION + "fallback = true\n", vendor)
    weak.script = in_order(WORKING, Raw(529), WORKING)
    assert [agent.turn().route for _ in range(4)] == [
        (SONNET, "escalation_weak"),
        (OPUS, "fallback"),
        *[(OPUS, "escalation_latch")] * 2,
    ]
