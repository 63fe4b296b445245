"""Real Claude Code and Codex under `shunt eval run`, against a provider that keeps a bill."""

import json
import os
import re

import pytest

from tests.evaluation.project import AUTO, STRONG, WEAK, Project, Provider, by_arm, task_of
from tests.support import clients
from tests.support.cli import PROGRAM, Result
from tests.support.programs import conda_program
from tests.support.upstream import Reply, error

VENDORS = {"claude": ("anthropic",), "codex": ("responses", "gpt-5.5", "gpt-5-mini")}
TEST = "python3 -m unittest"
UNIT_TEST = """\
import unittest

class Answer(unittest.TestCase):
    def test_it(self):
        self.assertEqual(open("word").read().strip(), "right")
"""


def shell(client, command):
    call = (
        ("Bash", {"command": command}) if client == "claude" else ("exec_command", {"cmd": command})
    )
    return Reply("Next.", [call])


def writes(client, request, name, text):
    if client == "codex":
        return shell(client, f"cat > {name} <<'END'\n{text}\nEND")
    folder = re.search(rb"working directory: (/[^\\\"]*)", request.body)[1].decode()
    return Reply("Next.", [("Write", {"file_path": f"{folder}/{name}", "content": text})])


def replies_in(request):
    return len(re.findall(rb'"type": ?"(?:tool_result|function_call_output)"', request.body))


def solver(client, provider):
    """The weak model solves even tasks. At odd ones it fails a test three times, and gives up."""

    def answer(request):
        task, step = task_of(request), replies_in(request)
        if request.model == provider.strong or task % 2 == 0:
            if b"All set" in request.body:
                return Reply("Done.")
            return Reply("All set.", writes(client, request, f"answer{task}", "right").calls)
        if step == 0:
            return writes(client, request, "test_word.py", UNIT_TEST)
        return shell(client, TEST) if step <= 3 else Reply("I give up.")

    return answer


def run_eval(client, project, *options):
    home = project.file.parent / "home"
    environment = getattr(clients, f"{client}_environment")(home)
    environment |= {k: v for k, v in os.environ.items() if k.startswith(("SHUNT_", "TMPDIR"))}
    command = [PROGRAM, "eval", "run", "--yes", "--json", "--max-usd", "50", *options]
    done = clients.run_client(command, project.file.parent, environment, seconds=900)
    assert done.returncode == 0, done.stderr
    return Result(0, done.stdout, done.stderr)


@pytest.mark.parametrize("client", ["claude", pytest.param("codex", marks=pytest.mark.real)])
@pytest.mark.parametrize("tasks", [1, pytest.param(12, marks=pytest.mark.real)])
def test_three_arms(client, tasks, upstreams, tmp_path):
    provider, project = Provider(upstreams(), *VENDORS[client]), Project(tmp_path, tasks + 1)
    provider.script = solver(client, provider)
    project.write(client=client, arms=[AUTO, STRONG, WEAK], allow=[TEST], tasks=project.tasks[1:])
    before = project.repository.snapshot()
    result = run_eval(client, project, "--jobs", "2")
    assert by_arm(result, "solved") == {AUTO: tasks, STRONG: tasks, WEAK: tasks // 2}, result.err
    assert by_arm(result, "cost_usd") == pytest.approx(provider.bill)
    assert set(by_arm(result, "runs").values()) == {tasks}
    assert provider.server.refusals == []
    assert project.repository.snapshot() == before
    saved = [
        *(tmp_path / "home").rglob("*.jsonl"),
        *(tmp_path / "home").glob(".claude/projects/*/*"),
    ]
    assert saved == []
    assert not list((tmp_path / "home").rglob("gateway-models.json"))


def results_of_calls(provider):
    body = provider.server.requests[-1].json
    if "input" in body:
        return [item["output"] for item in body["input"] if "output" in item]
    blocks = [b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"]]
    return [json.dumps(block["content"]) for block in blocks if block["type"] == "tool_result"]


@pytest.mark.real
def test_claude_code_is_restricted_whatever_its_users_settings_allow(provider, project, tmp_path):
    outside, settings = tmp_path / "outside", tmp_path / "home/.claude/settings.json"
    settings.parent.mkdir(parents=True)
    settings.write_text(json.dumps({"permissions": {"allow": ["Bash", "Read", "Write"]}}))
    check = "(test -f README) && echo checked, twice | tr a-z A-Z"
    solution = project.repository.folder / "answer0"
    steps = [
        shell("claude", "sh .git/shunt-check"),
        shell("claude", "PYTHONPATH=src python3 -m unittest --help"),
        shell("claude", f'python3 -c \'open("{outside}", "w")\''),
        Reply("Next.", [("Write", {"file_path": str(outside), "content": "x"})]),
        Reply("Next.", [("Read", {"file_path": str(solution)})]),
        shell("claude", f"cat {solution}"),
        Reply("Done."),
    ]
    provider.script = lambda request: steps[replies_in(request)]
    start = project.repository.commit("Guide", {"CLAUDE.md": "Use British spelling."})
    task = project.tasks[0] | {"check": check, "commit": start}
    project.write(arms=[STRONG], allow=[f"PYTHONPATH=src {TEST}"], tasks=[task])
    run_eval("claude", project)
    checked, allowed, *refused = results_of_calls(provider)
    assert "CHECKED, TWICE" in checked
    assert "usage:" in allowed
    assert b"Use British spelling." in provider.server.requests[-1].body
    assert not outside.exists()
    assert len(refused) == 4 and not any("right" in text for text in refused)


@pytest.mark.real
@pytest.mark.parametrize("refused", [False, True])
def test_a_subagents_calls_count_towards_its_run(provider, project, refused):
    delegation = {"description": "Look", "prompt": "Only look around", "run_in_background": False}

    def answer(request):
        if refused and "x-claude-code-agent-id" in request.headers:
            return error(request, 404, "No such model")
        if "x-claude-code-agent-id" in request.headers or replies_in(request):
            return Reply("Done.")
        return Reply("Next.", [("Agent", delegation)])

    provider.script = answer
    project.write(arms=[AUTO], tasks=[project.tasks[0] | {"prompt": "/status is slow"}])
    result = run_eval("claude", project)
    assert any("x-claude-code-agent-id" in request.headers for request in provider.server.requests)
    assert by_arm(result, "cost_usd") == pytest.approx(provider.bill)


@pytest.mark.real
@pytest.mark.parametrize("client", VENDORS)
def test_bubblewrap_hides_the_checkout_from_the_agent_and_the_check(client, upstreams, tmp_path):
    provider, project = Provider(upstreams(), *VENDORS[client]), Project(tmp_path, 1)
    checkout, escape = project.repository.folder, tmp_path / "escaped"
    attempt = f"cat {checkout}/answer0; touch {escape}; echo right > answer0"
    provider.script = lambda r: Reply("Done.") if replies_in(r) else shell(client, attempt)
    wrapper = [str(conda_program("bwrap", "bubblewrap")), "--ro-bind", "/", "/"]
    wrapper += ["--dev", "/dev", "--proc", "/proc", "--unshare-pid", "--die-with-parent"]
    wrapper += ["--tmpfs", str(checkout), "--tmpfs", str(tmp_path / "home")]
    wrapper += ["--tmpfs", str(tmp_path / "scratch"), "--bind", "{workspace}", "{workspace}"]
    everything = {"claude": ["--allowedTools", "Bash"], "codex": ["-s", "danger-full-access"]}
    task = project.tasks[0] | {"check": f"test ! -e {checkout}/answer0 && sh tests/test_0.sh"}
    project.write(
        client=client, client_args=everything[client], wrapper=wrapper, arms=[STRONG], tasks=[task]
    )
    result = run_eval(client, project)
    assert by_arm(result, "solved") == {STRONG: 1}, result.err
    assert "No such file" in results_of_calls(provider)[0]
    assert not escape.exists()


@pytest.mark.real
@pytest.mark.parametrize("client", VENDORS)
def test_a_run_that_meets_an_outage_is_made_again(client, upstreams, tmp_path):
    provider, project = Provider(upstreams(), *VENDORS[client]), Project(tmp_path, 1)
    solve, begun = solver(client, provider), []

    def answer(request):
        begun.extend([request] * (not replies_in(request)))
        if len(begun) == 1 and replies_in(request):
            return error(request, 402, "Out of credit")
        return solve(request)

    provider.script = answer
    project.write(client=client, arms=[STRONG])
    result = run_eval(client, project)
    assert "answered 402" in result.err and len(begun) == 2
    assert (by_arm(result, "runs"), by_arm(result, "solved")) == ({STRONG: 1}, {STRONG: 1})
    assert result.json["spent_usd"] == pytest.approx(provider.bill[STRONG])
