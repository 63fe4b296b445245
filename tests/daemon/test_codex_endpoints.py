"""Codex's web search, image generation and remote compaction."""

import pytest

from shunt.config.document import built_in_text
from tests.daemon.test_logins import KEY, LOGIN, NOT_ANTHROPIC
from tests.support.turns import SONNET, entry, keyed
from tests.support.upstream import Raw, in_order

SEARCH, IMAGES = "/v1/alpha/search", "/v1/images/generations"


def create_keyed_config(server):
    upstream = keyed("work", server, "responses").replace("kind =", 'provider = "openai"\nkind =')
    return upstream + entry("sol", work="gpt-6.2-sol")


@pytest.mark.parametrize("headers", [KEY, LOGIN], ids=["key", "login"])
def test_each_reaches_the_service_that_issued_the_credential(serve, openai, chatgpt, headers):
    own, other = (openai, chatgpt) if headers is KEY else (chatgpt, openai)
    own.script = in_order(Raw(200, {"output": "found"}))
    daemon = serve()
    assert daemon.post({"model": "codex-auto"}, SEARCH, headers).json == {"output": "found"}
    assert daemon.post({"model": "gpt-image-2"}, IMAGES, headers).status == 200
    root = "/v1" if headers is KEY else "/backend-api/codex"
    assert [(r.path, r.model, r.headers["authorization"]) for r in own.requests] == [
        (f"{root}/alpha/search", "gpt-6.2-sol", headers["authorization"]),
        (f"{root}/images/generations", "gpt-image-2", headers["authorization"]),
    ]
    assert other.requests == []


@pytest.mark.parametrize("path", [SEARCH, IMAGES])
def test_an_anthropic_key_is_not_sent_to_openai(serve, openai, chatgpt, path):
    headers = KEY | {"authorization": "Bearer sk-ant-dummy"}
    assert serve().post({"model": "codex-auto"}, path, headers).status == 404
    assert openai.requests + chatgpt.requests == []


def test_a_configured_key_needs_a_token_and_serves_only_search(serve, upstreams, monkeypatch):
    monkeypatch.setenv("SHUNT_CLIENT_TOKENS", "ann:a-token")
    work = upstreams(in_order(Raw(200, {}, {"set-cookie": "a=1"}), Raw(401, "bad key-of-work")))
    daemon = serve("[server.auth]\n" + create_keyed_config(work))
    assert daemon.post({"model": "sol"}, SEARCH, KEY).status == 401
    with_token = KEY | {"x-shunt-token": "a-token"}
    assert daemon.post({"model": "gpt-image-2"}, IMAGES, with_token).status == 404
    assert "set-cookie" not in daemon.post({"model": "sol"}, SEARCH, with_token).headers
    assert b"key-of-work" not in daemon.post({"model": "sol"}, SEARCH, with_token).body
    assert [(r.model, r.credential) for r in work.requests] == [("gpt-6.2-sol", "key-of-work")] * 2


def test_a_spending_cap_refuses_a_search_on_a_configured_key(serve, upstreams):
    budget = '[budget]\ndaily_usd = 0.0001\naction = "refuse"\n'
    daemon = serve(budget + create_keyed_config(upstreams()))
    assert (
        daemon.post({"model": "sol", "input": "hi"}, "/v1/responses", NOT_ANTHROPIC).status == 200
    )
    assert daemon.post({"model": "sol"}, SEARCH, NOT_ANTHROPIC).status == 429


def test_an_encrypted_summary_is_not_dropped_in_translation(serve, anthropic):
    items = [{"role": "user", "content": "hi"}, {"type": "compaction", "encrypted_content": "gAAA"}]
    daemon = serve(keyed("work", anthropic) + entry("claude", work=SONNET))
    response = daemon.post({"model": "claude", "input": items}, "/v1/responses", KEY)
    assert (response.status, "remote compaction" in response.error) == (400, True)
    assert anthropic.requests == []


def test_a_key_that_may_be_a_gateways_is_not_used_for_images(serve, openai, dead_url):
    gateway = f'[[upstreams]]\nname = "corp"\nkind = "responses"\nbase_url = "{dead_url}"\n'
    config = built_in_text() + gateway + 'auth = "passthrough"\n' + entry("corp", corp="gpt-5.5")
    assert serve(config).post({"model": "corp"}, IMAGES, KEY).status == 404
    assert openai.requests == []
