"""A tier's effort and the user's, with the updates that clients write into the history."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.cli import shunt
from tests.support.fake.prompt_cache import PromptCache, get_effective_effort, get_effort_updates
from tests.support.turns import OPUS, SONNET, TOOLS, entry, keyed
from tests.support.upstream import Reply

BETAS = "per-turn-control-2026-07-01,mid-conversation-tool-changes-2026-07-01"


class ClaudeCodeSession:
    """Builds its history as Claude Code 2.1.359 does."""

    def __init__(self, daemon, session="s", model="claude-auto", effort="medium", **headers):
        self.daemon, self.session, self.model, self.effort = daemon, session, model, effort
        self.headers = {"anthropic-beta": BETAS, "user-agent": "claude-cli/2.1.359"} | headers
        self.messages, self._sent_effort, self._command_blocks = [], None, []

    def run_effort_command(self, level):
        self.effort = "medium" if level == "auto" else level
        output = "Effort level set to" if level == "auto" else "Set effort level to"
        text = f"<local-command-stdout>{output} {level} (this session only)</local-command-stdout>"
        self._command_blocks = [{"type": "text", "text": text}]

    def send_prompt(self, prompt, **identity):
        content = [*self._command_blocks, {"type": "text", "text": prompt}]
        self.messages.append({"role": "user", "content": content})
        if self.effort != self._sent_effort:
            statement = [] if self._sent_effort else f"The exact model ID is {self.model}. Go."
            update = {"role": "system", "content": statement}
            self.messages.append(update | {"output_config": {"effort": self.effort}})
        self._sent_effort, self._command_blocks = self.effort, []
        body = {"model": self.model, "max_tokens": 128_000, "tools": TOOLS}
        body |= {"thinking": {"type": "adaptive"}, "output_config": {"effort": self.effort}}
        body["messages"] = self.messages
        response = self.daemon.post(body, headers=self.headers, session=self.session, **identity)
        assert response.status == 200, response.body
        self.messages.append({"role": "assistant", "content": response.json["content"]})
        return response.json["usage"]["cache_read_input_tokens"]


@pytest.fixture
def daemon(serve, anthropic):
    cache = PromptCache()
    anthropic.script = lambda r: Reply("Done.", thinking="Think.", usage=cache.compute_usage(r))
    return serve()


def get_served(upstream):
    return [(request.model, get_effective_effort(request)) for request in upstream.requests]


def test_each_tier_has_its_effort_while_the_client_sends_its_default(daemon, anthropic):
    session = ClaudeCodeSession(daemon)
    for prompt in ("Fix it", "#opus again", "#deep again", "#sonnet again"):
        session.send_prompt(prompt)
    expected = [(SONNET, "high"), (OPUS, "medium"), (OPUS, "xhigh"), (SONNET, "high")]
    assert get_served(anthropic) == expected
    assert [row["effort"] for row in daemon.rows(4)] == [effort for _, effort in expected]


def test_a_change_of_effort_is_retained_and_keeps_the_cache(daemon, anthropic):
    session = ClaudeCodeSession(daemon)
    read_tokens = [session.send_prompt("Fix it")]
    for level in ("low", "high", "medium"):
        session.run_effort_command(level)
        read_tokens.append(session.send_prompt("Go on"))
    assert [effort for _, effort in get_served(anthropic)] == ["high", "low", "high", "medium"]
    assert get_effort_updates(anthropic.requests[-1]) == ["low", "high", "medium"]
    assert read_tokens == [0, 10_200, 10_400, 10_600]
    daemon.rows(4)
    assert "Effort    medium" in shunt("why").out
    assert "at medium |" in shunt("statusline").out


def test_an_initial_effort_other_than_the_default_is_sent_unchanged(daemon, anthropic):
    session = ClaudeCodeSession(daemon, effort="high")
    session.send_prompt("#opus fix it")
    assert get_served(anthropic) == [(OPUS, "high")]
    assert anthropic.requests[0].json["messages"] == session.messages[:-1]


def test_the_header_marks_the_default_level_as_selected(daemon, anthropic):
    session = ClaudeCodeSession(daemon, **{"x-shunt-selected-effort": "medium"})
    session.send_prompt("Fix it")
    session.run_effort_command("auto")
    session.send_prompt("Go on")
    assert get_served(anthropic) == [(SONNET, "medium"), (SONNET, "high")]


def test_a_command_selects_the_default_level_for_subagents_too(daemon, anthropic):
    session = ClaudeCodeSession(daemon)
    session.run_effort_command("medium")
    session.send_prompt("Fix it")
    ClaudeCodeSession(daemon).send_prompt("Search", agent="a")
    assert get_served(anthropic) == [(SONNET, "medium")] * 2


@pytest.mark.parametrize(("version", "expected"), [("2.1.358", "medium"), ("2.1.359", "high")])
def test_high_is_the_default_of_an_earlier_claude_code(daemon, anthropic, version, expected):
    headers = {"user-agent": f"claude-cli/{version} (external, cli)"}
    ClaudeCodeSession(daemon, effort="high", **headers).send_prompt("#opus fix it")
    assert get_served(anthropic) == [(OPUS, expected)]


@pytest.mark.parametrize("next_session", ["s", "fork"])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (SONNET, "claude-auto", "medium"),
        ("claude-auto", SONNET, "medium"),
        ("claude-auto", "claude-auto", "high"),
    ],
)
def test_thinking_stays_valid_after_a_fork_or_a_model_change(
    daemon, anthropic, first, second, expected, next_session
):
    session = ClaudeCodeSession(daemon, model=first)
    session.send_prompt("Fix it")
    session.model, session.session = second, next_session
    session.send_prompt("Go on")
    assert (get_served(anthropic)[-1], anthropic.refusals) == ((SONNET, expected), [])


def test_any_session_extends_the_previous_prefix(daemon, anthropic):
    session_numbers = iter(range(10_000))
    prompts = st.sampled_from(["Go on", "#opus go", "#deep go", "#haiku go"])
    commands = st.sampled_from([None, None, "low", "medium", "high", "auto"])
    models = st.sampled_from(["claude-auto", "claude-auto", SONNET, OPUS])

    @settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.tuples(prompts, commands, models, st.booleans()), min_size=2, max_size=6))
    def check_session(steps):
        session, previous = ClaudeCodeSession(daemon, f"s{next(session_numbers)}"), []
        for prompt, level, session.model, is_fork in steps:
            session.session += "-fork" * is_fork
            if level:
                session.run_effort_command(level)
            session.send_prompt(prompt)
            request = anthropic.requests[-1]
            assert request.json["messages"][: len(previous)] == previous
            assert session.effort in ("medium", get_effective_effort(request))
            previous = request.json["messages"]

    check_session()


def test_a_routes_effort_replaces_every_update(serve, anthropic):
    daemon = serve(f'[[routes]]\nmodel = "{OPUS}"\nprovider = "anthropic"\neffort = "low"\n')
    anthropic.script = lambda _: Reply("Done.", thinking="Think.")
    session = ClaudeCodeSession(daemon, model=OPUS, effort="max")
    session.send_prompt("Fix it")
    session.run_effort_command("high")
    session.send_prompt("Go on")
    assert get_served(anthropic) == [(OPUS, "low")] * 2


@pytest.mark.parametrize(
    ("prompt", "top_level", "updates", "expected_top_level", "expected_updates"),
    [
        ("#deep go", "medium", [], "xhigh", []),
        ("#deep go", "medium", ["medium"], "xhigh", []),
        ("#deep go", "medium", ["medium", "low"], "xhigh", ["low"]),
        ("#deep go", "medium", ["high", "medium"], "xhigh", ["high", "medium"]),
        ("Go", "high", ["high"], "high", ["high"]),
        ("#luna go", "medium", ["high"], "high", []),
    ],
)
def test_codex_updates(
    openai, serve, prompt, top_level, updates, expected_top_level, expected_updates
):
    items = [{"type": "configuration_update", "reasoning": {"effort": level}} for level in updates]
    body = {"model": "codex-auto", "reasoning": {"effort": top_level}}
    body["input"] = [{"role": "user", "content": prompt}, *items]
    daemon = serve()
    assert daemon.post(body, "/v1/responses", {"session-id": "s"}).status == 200
    [request] = openai.requests
    sent = request.json["reasoning"]["effort"], get_effort_updates(request)
    assert sent == (expected_top_level, expected_updates)
    assert daemon.rows(1)[0]["effort"] == get_effective_effort(request)


def test_another_vendors_tier_gets_the_users_effort_and_a_safe_output_limit(serve, upstreams):
    other = upstreams()
    tiers = f'{{name="gpt", target="gpt", effort="low"}}, {{name="opus", target="{OPUS}"}}'
    router = f'[[models]]\nid = "claude-auto"\nrouter = {{type = "ladder", tiers = [{tiers}]}}\n'
    config = keyed("other", other, "responses") + entry("gpt", other="gpt-5.5") + router
    session = ClaudeCodeSession(serve(config.replace("kind =", 'provider = "openai"\nkind =')))
    session.send_prompt("Fix it")
    session.run_effort_command("high")
    session.send_prompt("Go on")
    assert get_served(other) == [("gpt-5.5", "low"), ("gpt-5.5", "high")]
    assert other.requests[0].json["max_output_tokens"] == 32_000
