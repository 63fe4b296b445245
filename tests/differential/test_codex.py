"""Codex through `shunt codex`, against the same client run directly.

The sessions use `codex app-server`, because `codex exec` cannot change its effort or its mode.
"""

import json
import subprocess
from collections.abc import Sequence
from itertools import count, takewhile
from typing import NamedTuple

import pytest

from tests.differential.comparison import KnownDifference, find_differences, replace_text
from tests.support import clients
from tests.support.upstream import Raw, Reply

SOL, ASTRA = "gpt-6.2-sol", "gpt-6.3-astra"


def remove_provider_metadata(request):
    request["headers"].pop("x-codex-installation-id", None)
    for holder in (request["headers"], request["body"].get("client_metadata", {})):
        metadata = json.loads(holder.get("x-codex-turn-metadata", "{}"))
        for key in ("model", "sampling_request_id", "predecessor_response_ids"):
            metadata.pop(key, None)
        holder["x-codex-turn-metadata"] = metadata


def remove_model_instructions(request):
    tools, *items = request["body"]["input"]
    request["body"]["input"] = [tools, *(item for item in items if item["role"] != "developer")]


def remove_repeated_effort(request):
    body = request["body"]
    updates = [item for item in body["input"] if item["type"] == "configuration_update"]
    for item in takewhile(
        lambda u: u["reasoning"]["effort"] == body["reasoning"]["effort"], updates
    ):
        body["input"].remove(item)


KNOWN_DIFFERENCES = [
    KnownDifference(
        "With an API key, only the built-in provider has the image tool. A ChatGPT login keeps it.",
        replace_text(r"(?s)\n\n## image_gen\n.*?\n```(?=\n\n## |$)"),
    ),
    KnownDifference(
        "Codex's metadata names the router's id, and has tracing ids only for its own provider.",
        remove_provider_metadata,
    ),
    KnownDifference(
        "A resume repeats the default effort in an update, which would override the tier's.",
        remove_repeated_effort,
    ),
]
ON_ANOTHER_TIER = KnownDifference(
    "Codex uses the instructions of the start tier's model, whichever tier serves.",
    remove_model_instructions,
)


class Scenario(NamedTuple):
    # The prompts and commands of each client process. Later processes resume the session.
    processes: Sequence[Sequence[str]]
    request_count: int = 1
    # What shunt would choose.
    model: str = SOL


SCENARIOS = {
    "plain turn": Scenario([["Say hello"]]),
    "tool loop": Scenario([["Use tools", "Say hello"]], request_count=5),
    "plan mode": Scenario([["/plan", "Say hello"]], model=ASTRA),
    "subagent": Scenario([["Use a subagent"]], request_count=4),
    "change of effort": Scenario([["Say hello", "/effort high", "Say hello"]], request_count=2),
    "compaction": Scenario([["Say hello", "/compact", "Say hello"]], request_count=3),
    "resume": Scenario([["Say hello"], ["Say hello"]], request_count=2),
}
SHORT_FORM = ("tool loop", "change of effort", "compaction")


def answer_request(request):
    if not request.api:
        return Raw(200, {"output": "A search result"})
    items = [item for item in request.json["input"] if item["type"] != "configuration_update"]
    last_item, calls = json.dumps(items[-1]), []
    if "Use tools" in last_item:
        calls = [("exec", 'text((await tools.exec_command({cmd: "echo first"})).output)')]
    elif "first" in last_item:
        calls = [("exec", 'text(await tools.web__run({search_query: [{q: "trio"}]}))')]
    elif "Use a subagent" in last_item:
        task = {"task_name": "greeter", "message": "Say hello", "fork_turns": "none"}
        calls = [("collaboration::spawn_agent", task)]
    elif items[-1]["type"] == "function_call_output" and items[-2]["name"] == "spawn_agent":
        calls = [("collaboration::wait_agent", {})]
    return Reply("Done.", calls, thinking="Think.")


class AppServer:
    """A JSON-RPC client for one `codex app-server` process."""

    def __init__(self, process):
        self._process, self._request_ids = process, count(1)
        self.token_usage = None
        self.call(
            "initialize",
            clientInfo={"name": "test", "version": "1"},
            capabilities={"experimentalApi": True},
        )
        self._send({"method": "initialized"})

    def call(self, method, **params):
        self._send(
            {"id": (request_id := next(self._request_ids)), "method": method, "params": params}
        )
        response = self._read_until(lambda message: message.get("id") == request_id)
        assert "result" in response, response
        return response["result"]

    def run_turn(self, method, thread_id, **params):
        def is_end(message):
            is_completed = message.get("method") == "turn/completed"
            if message.get("params", {}).get("threadId") != thread_id:
                return False
            self.token_usage = message["params"].get("tokenUsage", self.token_usage)
            return is_completed

        self.call(method, threadId=thread_id, **params)
        turn = self._read_until(is_end)["params"]["turn"]
        assert turn["status"] == "completed", turn

    def _send(self, message):
        print(json.dumps(message), file=self._process.stdin, flush=True)

    def _read_until(self, predicate):
        return next(filter(predicate, map(json.loads, self._process.stdout)))


def run_scenario(connection, scenario, version):
    environment = clients.codex_environment(connection.home, version)
    environment |= clients.store_codex_login(connection.home, "https://chatgpt.com", "dummy")
    options = [*clients.CODEX_SETTINGS, "-c", 'sandbox_mode="danger-full-access"']
    if connection.is_direct:
        options += ["-c", f'model="{scenario.model}"', "-c", 'model_reasoning_effort="medium"']
    thread_id = None
    for prompts in scenario.processes:
        with subprocess.Popen(
            ["timeout", "60", *connection.launcher, "codex", *options, "app-server"],
            cwd=connection.directory,
            env=environment | connection.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            server = AppServer(process)
            started = (
                server.call("thread/resume", threadId=thread_id)
                if thread_id
                else server.call("thread/start")
            )
            thread_id = started["thread"]["id"]
            send_prompts(server, thread_id, started["model"], prompts)
    return server.token_usage


def send_prompts(server, thread_id, model, prompts):
    overrides = {}
    for prompt in prompts:
        if prompt == "/compact":
            server.run_turn("thread/compact/start", thread_id)
        elif prompt == "/plan":
            settings = {"model": model, "reasoning_effort": "medium"}
            overrides["collaborationMode"] = {"mode": "plan", "settings": settings}
        elif prompt.startswith("/effort "):
            overrides["effort"] = prompt.split()[1]
        else:
            server.run_turn(
                "turn/start", thread_id, input=[{"type": "text", "text": prompt}], **overrides
            )


@pytest.mark.parametrize(
    ("version", "name"),
    [
        *((clients.CODEX_VERSION, name) for name in SHORT_FORM),
        *(pytest.param("latest", name, marks=pytest.mark.real) for name in SCENARIOS),
    ],
)
def test_launched_session_matches_direct_session(record_both, version, name):
    scenario = SCENARIOS[name]
    direct, launched = record_both(lambda c: run_scenario(c, scenario, version), answer_request)
    assert len(direct.requests) == scenario.request_count
    assert direct.refusals == launched.refusals == []
    known = KNOWN_DIFFERENCES + ([] if scenario.model == SOL else [ON_ANOTHER_TIER])
    differences = find_differences(direct.requests, launched.requests, known)
    assert not differences, differences
    if scenario.model == SOL:
        # A session must fit every tier, so it compacts at Astra's window, as plan mode checks.
        assert launched.report.pop("modelContextWindow") <= direct.report.pop("modelContextWindow")
    assert launched.report == direct.report
