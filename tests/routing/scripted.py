"""A scripted host, a driver that uses it as the daemon uses its own, and the judged configs."""

import json
import math
import os
import types

from shunt.routing.host import Answer, Held
from tests.routing.driver import CAPABLE, EFFICIENT, Driver, config

SMALLEST = "claude-haiku-5-5"

_TARGETS = {"classifier_target": "judge", "strong_target": CAPABLE, "weak_target": EFFICIENT}
TIERS = {"capable_target": CAPABLE, "efficient_target": EFFICIENT}
CAPABILITY = {"type": "llm_classifier", "mode": "capability", "base_threshold": 0.5, **_TARGETS}
ESCALATION = {"type": "llm_classifier", "mode": "escalation", **_TARGETS}
ADVISOR = {"type": "advisor", "executor_target": EFFICIENT, "advisor_target": "judge"}
COMPOSITE = {"type": "composite", "classifier": {"target": "judge"}, "stage": TIERS}
CUSTOM = {
    "type": "llm_classifier",
    "mode": "custom",
    "prompt": "Sort the task.",
    "response_schema": '{"type": "object", "properties": {"sure": {"type": "boolean"}}}',
    "policy": {"type": "target_selector", "selector": "/group"},
    "default_target": "usual",
    "models": {
        "judge": ["judge"],
        "any": [CAPABLE, EFFICIENT, SMALLEST],
        "hard": [CAPABLE, EFFICIENT],
        "usual": [EFFICIENT],
        "easy": [SMALLEST],
    },
}

TIMEOUT = Answer("timeout")
# Each way for a judge to fail, by the outcome that it is recorded as.
FAILURES = {
    "timeout": TIMEOUT,
    "upstream_error": Answer("upstream_error"),
    "too_large": Answer("too_large"),
    "unparseable": Answer("ok", "It is hard to say."),
}
# Requests that are outside the conversation.
PASSIVE = [{"token_count": True}, {"headers": {"request-class": "auxiliary"}}]
SUBAGENT = {"agent-id": "a"}
UNNAMED_SUBAGENT = {"request-class": "subagent"}


def says(text):
    return Answer("ok", text)


def verdict(**fields):
    return says(json.dumps(fields))


def chance(p_solve, boundary="supported"):
    return verdict(crux="The crux.", capability_boundary=boundary, p_solve=p_solve)


def escalate(wanted):
    return verdict(escalate=wanted, reason="Because.")


def held_reply(text, *tools, **fields):
    calls = [{"type": "tool_use", "id": f"held_{n}", "name": n, "input": {}} for n in tools]
    return Held("ok", {"content": [{"type": "text", "text": text}, *calls], **fields})


EASY, HARD = chance(1), chance(0)
CLOSING, WORKING = held_reply("All done."), held_reply("Looking.", "Read")


def judged_config(router, entry=None):
    """With a model `judge` that has a key of its own, at the dead URL of the `home` fixture."""
    bench = {
        "name": "bench",
        "kind": "anthropic",
        "base_url": os.environ["SHUNT_ANTHROPIC_BASE_URL"],
        "auth": {"mode": "api_key", "key": "key-of-bench"},
    }
    judge = {"id": "judge", "upstream_model": {"bench": SMALLEST}}
    return config(router, entry, [judge], upstreams=[bench])


@types.coroutine
def _wait_for_the_model():
    yield


class ScriptedHost:
    """Gives the answers in order, and the last from then on. Each call to a model waits once."""

    live = True

    def __init__(self, *answers, held=CLOSING):
        self.answers = list(answers)
        self.held = held
        self.questions = []
        # The target of each held call.
        self.holds = []

    async def ask(self, question, bounds):
        self.questions.append(question)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        await _wait_for_the_model()
        return answer

    async def hold(self, target, bounds):
        self.holds.append(target)
        await _wait_for_the_model()
        return self.held

    async def encode(self, encoder, text, timeout_ms):
        await _wait_for_the_model()
        vectors = await self.embed(encoder, [text])
        return Answer("ok", vector=vectors[0]) if vectors else TIMEOUT

    async def embed(self, embedder, texts):
        """Texts of like length are close. One that says so cannot be embedded."""
        if "Unreadable." in texts:
            return None
        return [[math.cos(len(text) / 20), math.sin(len(text) / 20)] for text in texts]


class _HostBeforeAuthorisation(ScriptedHost):
    live = False

    async def ask(self, question, bounds):
        raise AssertionError("a judge was asked through a host that is not live")

    async def hold(self, target, bounds):
        raise AssertionError("a reply was held through a host that is not live")


class PendingTurn:
    """A decision that is stepped by hand, so that a test sets how turns overlap."""

    def __init__(self, deciding):
        self._deciding = deciding
        self.routed = None
        self.step()

    def step(self):
        """Go on to its next call to a model, or to its end."""
        if not self.routed:
            try:
                self._deciding.send(None)
            except StopIteration as done:
                self.routed = done.value
        return self

    def finish(self):
        while not self.routed:
            self.step()
        return self.routed

    def cancel(self):
        """Like trio's cancellation, this raises a `BaseException` where the router waits."""
        assert not self.routed
        self._deciding.close()


class JudgedDriver(Driver):
    def __init__(self, table, host, sessions=None):
        super().__init__(table, sessions)
        self.host = host

    def preview(self, calls="", **request):
        """The decision of a host that may call no model."""
        deciding = self.core.decide(self.turn(calls, **request), _HostBeforeAuthorisation())
        return PendingTurn(deciding).finish().decision

    def begin(self, calls="", **request):
        """Returns with the turn waiting on its first call to a model, if it makes one."""
        return PendingTurn(self._decide(self.turn(calls, **request)))

    def propose(self, calls="", **request):
        return self.begin(calls, **request).finish()

    def sources(self, *turns, **request):
        return [self.serve(calls, **request).source for calls in turns]

    async def _decide(self, turn):
        proposal = await self.core.decide(turn, _HostBeforeAuthorisation())
        if proposal.decision.would_judge:
            return await self.core.decide(turn, self.host)
        return proposal
