import json
from itertools import product

import pytest

from shunt.catalog.adapt_request import adapt, adapt_betas
from shunt.catalog.claude import facts_of
from shunt.wire import jsonio
from shunt.wire.request import Request
from tests.support.fake import exchange, messages_rules
from tests.support.fake.claude_models import MODELS

HAIKU, SONNET, OPUS = "claude-haiku-4-5", "claude-sonnet-4-6", "claude-opus-5-6"
MARKER = {"cache_control": {"type": "ephemeral"}}
USER = {"role": "user", "content": "Fix it"}
ASSISTANT = {"role": "assistant", "content": "I will"}
SYSTEM = {"role": "system", "content": [{"type": "text", "text": "Note", **MARKER}]}
EFFORT = {"role": "system", "output_config": {"effort": "max"}}
ENDINGS = ([], [SYSTEM], [EFFORT], [ASSISTANT], [ASSISTANT, SYSTEM])
CLEARING = {"context_management": {"edits": [{"type": "clear_thinking_20251015"}]}}
MESSAGE_EFFORT_BETA = "per-turn-control-2026-07-01"
BETAS = [messages_rules.EFFORT_BETA, messages_rules.SYSTEM_ROLE_BETA]


def request_for(model, **fields):
    tools = [{"name": "Read", "input_schema": {"type": "object"}}]
    body = {"model": model, "max_tokens": 32000, "messages": [USER], "tools": tools} | fields
    return Request(jsonio.decode(json.dumps(body).encode(), jsonio.Fields))


def adapted(model, **fields):
    return json.loads(adapt(request_for(model, **fields), facts_of(model)).encode())


@pytest.mark.parametrize("model", MODELS)
def test_no_model_refuses_an_adapted_request(model):
    for *parts, version in product(
        [
            {},
            {"thinking": {"type": "disabled"}},
            {"thinking": {"type": "disabled"}, "output_config": {"effort": "max"}, "speed": "fast"},
            {"thinking": {"type": "between_tools"}, "output_config": {"effort": "xhigh"}},
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "xhigh"}, **CLEARING},
            {"thinking": {"type": "enabled", "budget_tokens": 100_000}, **CLEARING},
        ],
        [{"max_tokens": 1}, {"max_tokens": 128_000}],
        [{}, {"temperature": 0.2, "top_p": 0.9, "top_k": 5}],
        [{}, {"tool_choice": {"type": "tool", "name": "Read"}}],
        [{"messages": [USER, *rest]} for rest in ENDINGS],
        ["2023-06-01", "2026-10-21"],
    ):
        fields = {key: value for part in parts for key, value in part.items()}
        result = adapt(request_for(model, **fields), facts_of(model), version)
        betas = ",".join(adapt_betas([*BETAS, MESSAGE_EFFORT_BETA], result, facts_of(model)))
        headers = {"anthropic-beta": betas, "anthropic-version": version}
        messages_rules.check(exchange.Request("POST", "/v1/messages", headers, result.encode()))


def test_a_budget_becomes_an_effort():
    body = adapted(OPUS, thinking={"type": "enabled", "budget_tokens": 8000})
    assert (body["thinking"], body["output_config"]) == ({"type": "adaptive"}, {"effort": "medium"})


def test_an_effort_becomes_a_budget():
    body = adapted(HAIKU, thinking={"type": "adaptive"}, output_config={"effort": "low"})
    assert body["thinking"] == {"type": "enabled", "budget_tokens": 2048}
    assert "output_config" not in body


def test_turning_thinking_off_removes_only_its_own_edit():
    edits = [{"type": "clear_thinking_20251015"}, {"type": "clear_tool_uses_20250919"}]
    thinking = {"type": "adaptive"}
    body = adapted(HAIKU, max_tokens=500, thinking=thinking, context_management={"edits": edits})
    assert body["thinking"] == {"type": "disabled"}
    assert body["context_management"] == {"edits": edits[1:]}


def test_a_system_message_becomes_user_text_in_its_place():
    short = adapted(SONNET, system="Rules", messages=[USER, SYSTEM])
    assert short["messages"] == [USER, SYSTEM | {"role": "user"}]
    longer = adapted(SONNET, system="Rules", messages=[USER, SYSTEM, ASSISTANT, USER, SYSTEM])
    assert longer["messages"][:2] == short["messages"]
    assert longer["system"] == short["system"] == "Rules"


def test_max_tokens_is_lowered_to_the_models_limit():
    assert adapted(HAIKU, max_tokens=128_000)["max_tokens"] == 64_000
    assert adapted(SONNET, max_tokens=128_000)["max_tokens"] == 128_000


def test_a_prefill_is_followed_by_a_user_message_where_it_is_refused():
    assert adapted(SONNET, messages=[USER, ASSISTANT])["messages"][-1]["role"] == "user"
    assert adapted(HAIKU, messages=[USER, ASSISTANT])["messages"] == [USER, ASSISTANT]


def test_unknown_fields_and_betas_pass_byte_for_byte():
    body = b'{"max_tokens":128000,"messages":[],"new":{ "a" : 1.50 }}'
    result = adapt(Request(jsonio.decode(body, jsonio.Fields)), facts_of(HAIKU))
    assert result.encode() == body.replace(b"128000", b"64000")
    assert adapt_betas([*BETAS, "new-2027"], result, facts_of(HAIKU)) == ["new-2027"]


def test_a_new_id_is_adapted_like_its_familys_newest():
    assert facts_of("claude-opus-9") == facts_of(OPUS)
    assert facts_of("claude-haiku-4-5-20251001") == facts_of(HAIKU) != facts_of("claude-haiku-9")
    assert facts_of("gpt-5.4") is None
