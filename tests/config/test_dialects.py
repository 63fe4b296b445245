from dataclasses import fields

import pytest

from shunt.config.dialects import RULES, Accepts
from shunt.config.presets import preset_at
from shunt.config.upstreams import parse_endpoint
from shunt.wire.dialect import Dialect

AZURE = "https://mine.openai.azure.com"


def test_the_config_can_override_every_fact():
    assert set(Accepts.model_fields) == {field.name for field in fields(Dialect)}


def test_every_rule_holds_values_that_the_config_would_take():
    for rule in RULES:
        given = Accepts.model_validate(rule.values, strict=False)
        assert given.model_fields_set == rule.values.keys()


@pytest.mark.parametrize(
    ("url", "kind", "path"),
    [
        (AZURE, "responses", "/openai/v1/responses"),
        (f"{AZURE}/openai/v1/", "chat", "/openai/v1/chat/completions"),
        (f"{AZURE}/openai?api-version=2025-04-01-preview", "responses", "/openai/responses"),
        (f"{AZURE}/openai/deployments/a", "chat", "/openai/deployments/a/chat/completions"),
        ("https://mine.services.ai.azure.com", "anthropic", "/anthropic/v1/messages"),
        ("https://api.deepseek.com", "anthropic", "/anthropic/v1/messages"),
        ("https://api.deepseek.com", "chat", "/v1/chat/completions"),
        ("https://api.moonshot.cn/v1", "anthropic", "/anthropic/v1/messages"),
        ("https://api.groq.com", "chat", "/openai/v1/chat/completions"),
        ("https://openrouter.ai/api/v1", "anthropic", "/api/v1/messages"),
        ("https://api.anthropic.com/v1", "anthropic", "/v1/messages"),
    ],
)
def test_a_vendors_host_gets_its_own_path(url, kind, path):
    assert parse_endpoint(url, kind).path == path


def test_a_proxy_for_a_preset_keeps_the_usual_path():
    assert parse_endpoint("http://127.0.0.1:4000", "anthropic", "deepseek").path == "/v1/messages"


def test_only_a_vendors_own_host_implies_its_preset():
    hosts = ("a.openai.azure.com", "api.groq.com", "evilopenai.azure.com", "api.groq.com.example")
    assert list(map(preset_at, hosts)) == ["azure", "groq", None, None]
