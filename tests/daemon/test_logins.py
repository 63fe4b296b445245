"""Each caller's credential reaches only the service that issued it, under the built-in config."""

import pytest

from shunt.config.starter import starter_text
from shunt.control import client
from tests.support.cli import shunt
from tests.support.clients import chatgpt_token
from tests.support.turns import OPUS, STAGE, entry, keyed, turn
from tests.support.upstream import Raw, Reply, in_order

NOT_ANTHROPIC = {"anthropic-version": None, "x-api-key": None}
KEY = NOT_ANTHROPIC | {"authorization": "Bearer sk-dummy"}
LOGIN = NOT_ANTHROPIC | {"authorization": "Bearer a-login", "chatgpt-account-id": "account"}


def ask(daemon, headers, model="codex-auto", path="/v1/responses", **fields):
    return daemon.post({"model": model, "input": "Fix the bug"} | fields, path, headers)


@pytest.mark.parametrize("headers", [KEY, LOGIN], ids=["key", "login"])
def test_no_path_takes_a_credential_elsewhere(serve, anthropic, openai, chatgpt, headers):
    own, other = (openai, chatgpt) if headers is KEY else (chatgpt, openai)
    daemon = serve()
    assert ask(daemon, headers).route == ("gpt-6.2-sol", "steady")
    assert ask(daemon, headers, "codex-auto-review").status == 200
    assert ask(daemon, headers | {"x-shunt-force-model": "deep"}).route[0] == "gpt-6.3-astra"
    schema = {"type": "object", "properties": {"title": {"type": "string"}}}
    title = {"format": {"type": "json_schema", "name": "title", "schema": schema}}
    assert ask(daemon, headers, text=title).route == ("gpt-6.2-sol", "aux_title_gen")
    for model in ("claude-auto", OPUS, "unknown"):
        assert ask(daemon, headers, model).status == 400
    assert ask(daemon, headers | {"x-shunt-force-model": OPUS}).status == 400
    for path in ("/v1/responses/compact", "/v1/files"):
        assert ask(daemon, headers, path=path).status == 404
    for status in (401, 429, 500):
        own.script = in_order(Raw(status, {"error": {"message": "no"}}))
        assert ask(daemon, headers).status == status
    daemon.get("/v1/models?client_version=1", headers)
    assert {request.model for request in own.requests} >= {"gpt-6-luna", "gpt-6.3-astra"}
    assert {r.headers["authorization"] for r in own.requests} == {headers["authorization"]}
    assert (other.requests, anthropic.requests) == ([], [])


def test_a_credential_is_known_whatever_api_it_comes_by(serve, anthropic, openai, chatgpt):
    daemon = serve()
    assert "ChatGPT login or OpenAI API key" in daemon.post(turn(model="codex-auto")).error
    assert ask(daemon, KEY | {"authorization": "Bearer sk-ant-dummy"}).status == 400
    as_messages = LOGIN | {"anthropic-version": "2023-06-01"}
    assert daemon.post(turn(), headers=as_messages).status == 400
    assert daemon.get("/v1/files", as_messages).status == 404
    assert ask(daemon, KEY | {"authorization": f"Bearer {chatgpt_token()}"}).status == 200
    assert [len(server.requests) for server in (anthropic, openai, chatgpt)] == [0, 0, 1]


def test_what_codex_asks_besides_turns(serve, chatgpt):
    chatgpt.script = in_order(Raw(200, {"models": [{"slug": "new"}]}), Raw(200, {"data": []}))
    daemon = serve()
    assert daemon.get("/v1/models?client_version=1", LOGIN).json["models"] == [{"slug": "new"}]
    assert ask(daemon, LOGIN, path="/v1/images/generations").status == 200
    paths = [request.path.removeprefix("/backend-api/codex") for request in chatgpt.requests]
    assert paths == ["/models?client_version=1", "/images/generations"]
    assert daemon.get("/v1/models?client_version=1", KEY).json["models"] == []
    upgrade = {"connection": "Upgrade", "upgrade": "websocket"}
    assert daemon.get("/v1/responses", KEY | upgrade).status == 426


def test_codex_is_not_told_of_another_model_than_it_asked_for(serve, openai):
    openai.script = in_order(Reply("ok", headers={"openai-model": "gpt-6.2-sol"}))
    response = ask(serve(), KEY | {"x-codex-routing-hint": "model=codex-auto"})
    assert (response.json["model"], "openai-model" in response.headers) == ("codex-auto", False)
    assert "x-codex-routing-hint" not in openai.requests[0].headers


def test_a_force_leaves_the_other_clients_router_alone(serve, openai):
    daemon = serve()
    assert "codex-auto goes on routing" in shunt("force", "opus").err
    assert (daemon.post(turn()).route[0], ask(daemon, KEY).route[1]) == (OPUS, "steady")
    client.call("force", {"model": "astra"})
    assert (daemon.post(turn()).route[1], ask(daemon, KEY).route[0]) == ("steady", "gpt-6.3-astra")
    client.call("force", {"model": "deep"})
    assert (daemon.post(turn()).route[0], ask(daemon, KEY).route[0]) == (OPUS, "gpt-6.3-astra")


@pytest.mark.parametrize(("preset", "profile"), [("anthropic", "balanced"), ("openai", "thrifty")])
def test_a_presets_key_serves_no_turn_of_codex(
    serve, upstreams, chatgpt, monkeypatch, preset, profile
):
    paid = upstreams()
    monkeypatch.setenv(f"{preset.upper()}_API_KEY", "paid-key")
    text = starter_text(preset, profile).replace(f"https://api.{preset}.com", paid.url)
    daemon = serve(text)
    assert ask(daemon, LOGIN, max_output_tokens=64).route[1] == "aux_classifier"
    chatgpt.script = in_order(Raw(429, {"error": {"message": "spent"}}))
    assert (ask(daemon, LOGIN).status, paid.requests) == (429, [])


def test_a_declared_passthrough_upstream_takes_either_credential(serve, upstreams, openai):
    gateway = upstreams()
    table = f'[[upstreams]]\nname = "openai"\nprovider = "openai"\nbase_url = "{gateway.url}"\n'
    daemon = serve(STAGE + table + 'auth = "passthrough"\n' + entry("gpt-5.5", openai="gpt-5.5"))
    assert [ask(daemon, headers, "gpt-5.5").status for headers in (KEY, LOGIN)] == [200, 200]
    assert [request.credential for request in gateway.requests] == ["sk-dummy", "a-login"]
    assert (ask(daemon, KEY, "gpt-6.2-sol").status, openai.requests) == (400, [])


def test_the_chatgpt_preset_takes_logins_away_from_openais(serve, upstreams):
    servers = {"openai": upstreams(), "chatgpt": upstreams()}
    tables = [
        f'[[upstreams]]\nname = "{name}"\nprovider = "{name}"\nbase_url = "{server.url}"\n'
        for name, server in servers.items()
    ]
    both = entry("gpt-5.5", openai="gpt-5.5", chatgpt="gpt-5.5")
    daemon = serve('auth = "passthrough"\n'.join(tables) + both)
    assert [ask(daemon, headers, "gpt-5.5").status for headers in (KEY, LOGIN)] == [200, 200]
    seen = [[request.credential for request in server.requests] for server in servers.values()]
    assert seen == [["sk-dummy"], ["a-login"]]


def test_an_overflow_serves_last_and_only_behind_a_login(serve, upstreams, chatgpt):
    spare, chain = upstreams(), {"chatgpt": "gpt-5.5", "spare": "small"}
    daemon = serve(keyed("spare", spare, "chat") + "overflow = true\n" + entry("gpt-5.5", **chain))
    assert ask(daemon, LOGIN, "gpt-5.5").headers["x-gateway-upstream"] == "chatgpt"
    assert (daemon.post(turn(model="gpt-5.5")).status, spare.requests) == (400, [])
    chatgpt.script = in_order(Raw(429, {"error": {"message": "spent"}}))
    assert ask(daemon, LOGIN, "gpt-5.5").status == 200
    [request] = spare.requests
    assert (request.credential, "chatgpt-account-id" in request.headers) == ("key-of-spare", False)


def test_a_messages_client_gets_openais_ids_from_a_gateway(serve, anthropic):
    anthropic.strict = False
    reply = serve().post(turn(model="gpt-5.5"))
    assert (reply.status, reply.headers["x-gateway-upstream"]) == (200, "anthropic")
    assert [request.model for request in anthropic.requests] == ["gpt-5.5"]
