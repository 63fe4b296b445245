"""Claude Code through `shunt claude`, against the same client run directly."""

import json
import re
import subprocess
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import pytest

from tests.differential.comparison import (
    KnownDifference,
    find_differences,
    remove_headers,
    replace_text,
)
from tests.support import clients
from tests.support.daemon import eventually, ledger_rows
from tests.support.fake.seals import blocks
from tests.support.upstream import Reply

_FIRST_PARTY_BETAS = (
    *("prompt-caching-scope-", "cache-diagnosis-", "cyber-verification-status-"),
    *("mid-conversation-system-clear-at-", "thinking-binding-controls-"),
)


def remove_first_party_features(request):
    body, headers = request["body"], request["headers"]
    body.pop("diagnostics", None)
    betas = headers["anthropic-beta"].split(",")
    headers["anthropic-beta"] = [beta for beta in betas if not beta.startswith(_FIRST_PARTY_BETAS)]
    # Global caching splits the system prompt, and puts its markers on other blocks.
    body["system"] = "\n\n".join(block["text"] for block in body.get("system", []))


def remove_initial_effort(request):
    body = request["body"]
    body.get("output_config", {}).pop("effort", None)
    updates = [message for message in body["messages"] if "output_config" in message]
    # The client states its initial effort right after the first prompt.
    initial = body["messages"][1].get("output_config") if updates else None
    for message in list(takewhile(lambda each: each["output_config"] == initial, updates)):
        del message["output_config"]
        if not message["content"]:
            body["messages"].remove(message)


def remove_model_instructions(request):
    del request["body"]["system"]
    replace_text(r"(Sonnet|Opus) 5\.6")(request)


def remove_settings_directory(request):
    text = re.sub(r'"flagSettings": "[^"]*"', '"flagSettings": ""', json.dumps(request["body"]))
    request["body"] = json.loads(text)


KNOWN_DIFFERENCES = [
    KnownDifference(
        "Behind any base URL the client turns off cache diagnostics, global caching of its system "
        "prompt, and the betas that it reserves for Anthropic's own API.",
        remove_first_party_features,
    ),
    KnownDifference(
        "Behind any base URL it sends no tracing ids in its attribution line.",
        replace_text(r" (cch|cc_prompt_\w+|cc_turn_\w+|cc_prev_req)=[\w-]+;"),
    ),
    KnownDifference(
        "Behind any base URL it omits the headers for Anthropic, and adds two for gateways.",
        remove_headers(
            "x-client-request-id",
            "x-claude-code-sandy-plover",
            "x-cc-compaction-request",
            "x-cc-context-compacted",
            "x-claude-code-prev-tool-durations",
            "x-claude-code-context-compacted",
        ),
    ),
    KnownDifference(
        "Behind any base URL it adds its entry point to `metadata`.",
        replace_text(r',"cc_entrypoint":"[\w-]+"'),
    ),
    KnownDifference(
        "The prompt names the router's id, and commits are attributed to Claude with no model.",
        replace_text(r"(?<=exact model ID is )claude-[\w-]+|(?<=Authored-By: Claude) \w+ [\d.]+"),
    ),
    KnownDifference(
        "The tier's effort is at the top level, in place of the client's first updates. The "
        "effective effort is still compared.",
        remove_initial_effort,
    ),
    KnownDifference(
        "Auto mode reports the directory of `--settings`, which only the launcher passes.",
        remove_settings_directory,
    ),
]
ON_ANOTHER_TIER = KnownDifference(
    "The client writes its prompt for the start tier's model, whichever tier serves.",
    remove_model_instructions,
)


class Scenario(NamedTuple):
    # The prompts and commands of each client process. Later processes resume the session.
    processes: Sequence[Sequence[str]]
    # The options that select, without shunt, what shunt would choose.
    direct_options: Sequence[str] = ("--model", "sonnet", "--effort", "high")
    options: Sequence[str] = ()
    request_count: int = 1
    is_on_start_tier: bool = True
    refusal_count: int = 0


SCENARIOS = {
    "plain turn": Scenario([["Say hello"]]),
    "tool loop": Scenario([["Use tools", "Say hello"]], request_count=4),
    "plan mode": Scenario(
        [["Say hello"]], ("--model", "opus"), ("--permission-mode", "plan"), is_on_start_tier=False
    ),
    "subagent": Scenario([["Use a subagent"]], request_count=3),
    "change of effort": Scenario([["Say hello", "/effort low", "Use tools"]], request_count=4),
    "selected effort": Scenario([["Say hello"]], ("--model", "sonnet"), ("--effort", "medium")),
    # The client keeps the last reply after its summary. It is refused once for that reply's
    # thinking, with or without shunt, and retries without it.
    "compaction": Scenario(
        [["Use tools", "Say hello", "/compact", "Say hello"]], request_count=7, refusal_count=1
    ),
    "resume": Scenario([["Use tools"], ["Say hello"]], request_count=4),
}
SHORT_FORM = ("tool loop", "plan mode", "change of effort")


def answer_request(request):
    if request.headers.get("x-claude-code-request-class") == "compaction":
        return Reply("<summary>The user greeted the agent.</summary>")
    last_message = [m for m in request.json["messages"] if m["role"] == "user"][-1]
    last_block = blocks(last_message["content"])[-1]
    calls = []
    if last_block.get("text") == "Use tools":
        calls = [("Bash", {"command": "echo first"})]
    elif last_block.get("content") == "first":
        calls = [("Read", {"file_path": "missing.txt"})]
    elif last_block.get("text") == "Use a subagent":
        task = {"description": "Greet", "prompt": "Say hello", "run_in_background": False}
        calls = [("Agent", task | {"subagent_type": "general-purpose"})]
    return Reply("Done.", calls, thinking="Think.")


def run_scenario(connection, scenario, version):
    environment = clients.claude_environment(connection.home, version) | connection.variables
    if connection.is_direct:
        # On Anthropic's API a remote flag turns this on, and the fake serves no flags.
        environment["CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING"] = "1"
    command = [*connection.launcher, "claude", "-p", "--verbose", *scenario.options]
    command += ["--input-format=stream-json", "--output-format=stream-json", "--allowedTools=Bash"]
    command += scenario.direct_options if connection.is_direct else ()
    error_path = connection.home / "stderr"
    for index, prompts in enumerate(scenario.processes):
        with (
            error_path.open("a") as error_file,
            subprocess.Popen(
                ["timeout", "60", *command, *["--continue"][:index]],
                cwd=connection.directory,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=error_file,
                text=True,
            ) as process,
        ):
            *_, result = [send_prompt(process, text) for text in (*prompts, "/autocompact")]
    [model_usage] = result["modelUsage"].values()
    return {
        "compaction window": result["result"].partition(": ")[2],
        "context window": model_usage["contextWindow"],
        "cost": round(result["total_cost_usd"], 8),
        "stderr": [line for line in error_path.read_text().splitlines() if line[:7] != "shunt: "],
    }


def send_prompt(process, text):
    message = {"type": "user", "message": {"role": "user", "content": text}}
    print(json.dumps(message), file=process.stdin, flush=True)
    result = next(event for event in map(json.loads, process.stdout) if event["type"] == "result")
    assert not result["is_error"], result
    return result


@pytest.mark.parametrize(
    ("version", "name"),
    [
        *((clients.CLAUDE_CODE_VERSION, name) for name in SHORT_FORM),
        *(pytest.param("latest", name, marks=pytest.mark.real) for name in SCENARIOS),
    ],
)
def test_launched_session_matches_direct_session(record_both, version, name):
    scenario = SCENARIOS[name]
    direct, launched = record_both(lambda c: run_scenario(c, scenario, version), answer_request)
    known = KNOWN_DIFFERENCES + ([] if scenario.is_on_start_tier else [ON_ANOTHER_TIER])
    assert len(direct.requests) == scenario.request_count
    assert len(direct.refusals) == len(launched.refusals) == scenario.refusal_count
    differences = find_differences(direct.requests, launched.requests, known)
    assert not differences, differences

    rows = eventually(lambda: len(rows := ledger_rows()) == scenario.request_count and rows)
    assert sum(row["cost_usd"] for row in rows) == pytest.approx(direct.report["cost"])
    if not scenario.is_on_start_tier:
        # The client prices every turn at the id that it requested.
        direct.report["cost"] = pytest.approx(sum(row["cheap_tier_usd"] for row in rows))
    assert launched.report == direct.report
