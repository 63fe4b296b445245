"""Real Codex through `shunt codex` on the built-in config, with each kind of credential."""

import json
import os

import pytest
import tomlkit

from shunt.config.document import built_in_text
from tests.e2e.conftest import launched
from tests.support import clients
from tests.support.cli import PROGRAM, shunt
from tests.support.repository import Repository
from tests.support.turns import SONNET, entry, keyed
from tests.support.upstream import Raw, Reply, Usage, in_order

PATCH = "*** Begin Patch\n*** Add File: done.txt\n+hi\n*** End Patch"
EXEC = ("codex", "exec", *clients.CODEX_OPTIONS)


def patches_a_file():
    """The task needs apply_patch, which Codex offers only to a model that it knows."""
    code = f"text(await tools.apply_patch({json.dumps(PATCH)}))"
    turns = in_order(Reply("Next.", [("exec", code)], thinking="Try it."), Reply("Finished."))
    return lambda request: Raw(200, {"models": []}) if request.method == "GET" else turns(request)


def posts(server):
    return [request for request in server.requests if request.method == "POST"]


@pytest.fixture
def logged_in(tmp_path, dead_url):
    def environment(key=None):
        home = tmp_path / "home"
        return clients.codex_environment(home) | clients.store_codex_login(home, dead_url, key)

    return environment


@pytest.mark.parametrize(
    "login", ["variable", "chatgpt", pytest.param("stored", marks=pytest.mark.real)]
)
def test_a_task_with_no_config(serve, anthropic, openai, chatgpt, logged_in, tmp_path, login):
    own, other = (chatgpt, openai) if login == "chatgpt" else (openai, chatgpt)
    own.script = patches_a_file()
    environment = logged_in(None if login == "chatgpt" else "stored-key")
    if login != "stored":
        environment["OPENAI_API_KEY"] = "variable-key"
    serve()
    assert launched(environment, tmp_path, *EXEC, "do the task") == "Finished."
    assert (tmp_path / "done.txt").read_text() == "hi\n"
    assert (other.requests, anthropic.requests, own.refusals) == ([], [], [])
    secret = clients.chatgpt_token() if login == "chatgpt" else f"{login}-key"
    assert {r.headers["authorization"] for r in own.requests} == {f"Bearer {secret}"}
    root = "/backend-api/codex" if login == "chatgpt" else "/v1"
    sent = [(r.path, r.model, r.json["reasoning"]["effort"]) for r in posts(own)]
    assert sent == [(f"{root}/responses", "gpt-6.2-sol", "medium")] * 2
    assert ("chatgpt-account-id" in posts(own)[0].headers) == (login == "chatgpt")


@pytest.mark.real
def test_a_router_gets_the_same_request_as_its_model(serve, openai, logged_in, tmp_path):
    serve()
    for options in ((), ("-m", "gpt-6.2-sol")):
        launched(logged_in("key"), tmp_path, *EXEC, *options, "do the task")
    routed, plain = (request.json["input"] for request in openai.requests)
    assert routed[0]["tools"] == plain[0]["tools"]
    assert routed[1]["content"] == plain[1]["content"]


@pytest.mark.real
def test_a_tier_and_a_compaction_stay_on_the_login(serve, anthropic, chatgpt, logged_in, tmp_path):
    long = Reply("Next.", [("exec", "text(1)")], usage=Usage(input=270_000))
    turns = in_order(
        long, Reply("Summary."), Reply("ok", headers={"openai-model": "gpt-6.3-astra"})
    )
    chatgpt.script = lambda r: Raw(404, {}) if r.method == "GET" else turns(r)
    serve()
    own = {name: value for name, value in os.environ.items() if name.startswith("SHUNT_")}
    command = [PROGRAM, *EXEC, "#deep do the task"]
    done = clients.run_client(command, tmp_path, logged_in() | own)
    assert (done.stdout.strip(), "flagged" in done.stderr) == ("ok", False)
    assert "metadata" not in done.stderr
    first, compaction, _ = posts(chatgpt)
    assert (first.model, first.json["reasoning"]["effort"]) == ("gpt-6.3-astra", "xhigh")
    assert '"request_kind":"compaction"' in compaction.headers["x-codex-turn-metadata"]
    assert anthropic.requests == []


@pytest.mark.real
def test_codex_set_up_by_hand_may_compress_and_try_a_websocket(serve, chatgpt, logged_in, tmp_path):
    chatgpt.script = lambda r: Raw(200, {"models": []}) if r.method == "GET" else Reply("ok")
    daemon = serve()
    # Under this name, Codex also sends fields that only its own backend knows.
    chatgpt.strict, features = False, "requires_openai_auth=true,supports_websockets=true"
    provider = f'{{name="OpenAI",base_url="{daemon.url}/v1",{features}}}'
    options = (
        "-c",
        "model_provider=own",
        "-c",
        f"model_providers.own={provider}",
        "-m",
        "gpt-6.2-sol",
    )
    done = clients.run_client([*EXEC, *options, "do it"], tmp_path, logged_in())
    assert (done.stdout.strip(), "Reconnecting" in done.stderr) == ("ok", False), done.stderr
    assert chatgpt.requests[0].path.startswith("/backend-api/codex/models?client_version=")
    assert [request.model for request in posts(chatgpt)] == ["gpt-6.2-sol"]


@pytest.mark.real
def test_a_subagents_task_reaches_a_model_of_another_api(
    serve, anthropic, openai, logged_in, tmp_path
):
    spawn = ("collaboration::spawn_agent", {"task_name": "count", "message": "Count the files."})
    wait = ("collaboration::wait_agent", {})
    openai.script = in_order(Reply("", [spawn]), Reply("", [wait]), Reply("Finished."))
    anthropic.script = in_order(Reply("There are seven."))
    config = keyed("claude", anthropic) + entry(SONNET, claude=SONNET)
    config += entry("gpt-6.2-sol", openai="gpt-6.2-sol")
    serve(config + f'[models.subagents]\ntype = "passthrough"\ntarget = "{SONNET}"\n')
    assert shunt("check").code == 0
    launched(logged_in("key"), tmp_path, *EXEC, "-m", "gpt-6.2-sol", "do the task")
    assert "Count the files." in json.dumps(anthropic.requests[0].json["messages"][-1])


@pytest.mark.real
def test_a_claude_model_can_take_over_a_turn(serve, upstreams, openai, logged_in, tmp_path):
    code = f"text(await tools.apply_patch({json.dumps(PATCH)}))"
    spare = upstreams(in_order(Reply("Next.", [("exec", {"input": code})]), Reply("Finished.")))
    openai.script = in_order(Raw(429, {"error": {"message": "spent"}}))
    tables = keyed("spare", spare) + "overflow = true\n"
    serve(built_in_text() + tables + entry("gpt-6.2-sol", openai="gpt-6.2-sol", spare=SONNET))
    assert launched(logged_in("key"), tmp_path, *EXEC, "do the task") == "Finished."
    assert ((tmp_path / "done.txt").read_text(), spare.refusals) == ("hi\n", [])


@pytest.mark.real
def test_an_eval_gives_the_router_the_tools_of_its_models(openai, logged_in, tmp_path):
    code = f"text(await tools.apply_patch({json.dumps(PATCH)}))"
    patch = Reply("Next.", [("exec", code)])
    openai.script = lambda r: Reply("Done.") if "output" in r.json["input"][-1] else patch
    repository = Repository(tmp_path / "checkout")
    task = {"id": "a", "commit": repository.commit("Begin", {"app": ""}), "prompt": "Do it."}
    settings = {
        "client": "codex",
        "arms": ["codex-auto", "gpt-6.2-sol"],
        "client_args": ["-s", "danger-full-access"],
        "tasks": [task | {"check": "test -e done.txt"}],
    }
    (repository.folder / "shunt-eval.toml").write_text(tomlkit.dumps(settings))
    command = ("eval", "run", "--max-usd", "1", "--yes", "--json")
    report = json.loads(launched(logged_in("key"), repository.folder, *command))
    assert [arm["solved"] for arm in report["arms"]] == [1, 1]
