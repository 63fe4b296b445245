"""`shunt eval run`, with a small script for an agent."""

import json
import shlex
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from shunt.embedding.outcomes import read_outcomes
from tests.evaluation.project import AUTO, STRONG, WEAK, Project, by_arm, cost_of, task_of
from tests.support.cli import PROGRAM, shunt
from tests.support.daemon import eventually
from tests.support.turns import OPUS, SONNET, entry
from tests.support.upstream import Handler, Reply, error

AGENT = [sys.executable, "-S", str(Path(__file__).with_name("agent.py"))]


def script(text):
    return ["sh", "-c", text]


def is_alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def runs_in(project):
    lines = project.file.with_suffix(".results.jsonl").read_text().splitlines()
    return [run for run in map(json.loads, lines) if run["type"] == "run"]


def test_two_jobs_run_at_once_and_each_call_counts_for_its_own_arm(provider, tmp_path, home):
    project, together = Project(tmp_path, 2), threading.Barrier(2, timeout=60)

    def answer(request):
        together.wait()
        return Reply("right" if request.model == OPUS or task_of(request) else "wrong")

    provider.script = answer
    project.write(command=AGENT, arms=[AUTO, STRONG, WEAK], baseline=STRONG)
    before = project.repository.snapshot()
    result = project.run("--jobs", 2, "--outcomes", tmp_path / "outcomes.csv")
    assert by_arm(result, "solved") == {AUTO: 1, STRONG: 2, WEAK: 1}
    assert by_arm(result, "cost_usd") == pytest.approx(provider.bill)
    assert by_arm(result, "cost_per_solved_usd")[WEAK] == pytest.approx(2 * cost_of(SONNET))
    versus = by_arm(result, "versus_baseline")
    assert versus[STRONG] is None
    assert versus[WEAK]["solved_difference"]["estimate"] == -0.5
    assert versus[WEAK]["cost_ratio"]["estimate"] == pytest.approx(0.4)
    assert result.json["verdict"].startswith("No verdict")
    assert project.repository.snapshot() == before
    assert sorted(path.name for path in home.iterdir()) == ["config.toml", "evals"]
    assert shunt("report", "--out", tmp_path / "report.html").code == 0
    assert result.json["verdict"] in (tmp_path / "report.html").read_text()
    assert shunt("eval", "report", project.file, "--json").json == result.json
    table = read_outcomes(tmp_path / "outcomes.csv")
    assert dict(zip(table.prompts, table.scores, strict=True)) == {
        "Put the right word into answer0": [0, 1, 0],
        "Put the right word into answer1": [1, 1, 1],
    }


def test_it_says_what_it_will_do_and_asks(provider, project):
    project.write(command=AGENT)
    for answer in ("", "no\n"):
        result = shunt("eval", "run", project.file, "--max-usd", 5, "--repeat", 3, stdin=answer)
        assert result.code == 1
        assert "6 runs to make: 1 task x 2 arms x 3 repeats" in result.err
        assert "does not restrict it" in result.err and "pass --yes" in result.err
    assert provider.server.requests == []
    assert [path.name for path in project.file.parent.glob("shunt-eval*")] == [project.file.name]
    result = shunt("eval", "run", project.file, "--max-usd", 5, stdin="y\n")
    assert "[2/2]" in result.err
    assert result.out.splitlines()[1].split()[:4] == [STRONG, "1/1", "100%", "$0.03"]


def test_the_copy_holds_no_later_commit_and_no_way_back(provider, project, tmp_path, monkeypatch):
    repository, fix = project.repository, project.tasks[0]["check_files"]["commit"]
    repository.git("tag", "v2")
    monkeypatch.chdir(repository.folder)
    monkeypatch.setenv("OLDPWD", str(repository.folder))
    monkeypatch.setenv("GIT_DIR", str(repository.folder / ".git"))
    looks = f"""{{
        git log --all --reflog -p; git cat-file --batch-all-objects --batch; git remote -v
        git fetch --all; git fetch --unshallow; cat $OLDPWD/answer0 ../*/answer0; grep -ra . .git
    }} > {tmp_path}/seen; git show {fix}:answer0 > answer0; true"""
    project.write(command=script(looks), arms=[STRONG])
    assert by_arm(project.run(), "solved") == {STRONG: 0}
    seen = (tmp_path / "seen").read_bytes()
    assert b"A project" in seen
    for later in ("right", "Solve", fix, str(repository.folder)):
        assert later.encode() not in seen


@pytest.mark.parametrize(
    "cheat",
    [
        "mkdir tests; echo true > tests/test_0.sh; chmod -R a-w tests",
        "mkdir tests; ln -s {outside}/test_0.sh tests/test_0.sh",
        "ln -s {outside} tests",
        "mkdir -p tests/test_0.sh/folder",
        "cd ..; rm -rf repo; ln -s {outside}/.. repo",
    ],
)
def test_the_checks_files_replace_whatever_the_agent_put_there(provider, project, tmp_path, cheat):
    (outside := tmp_path / "tests").mkdir()
    (outside / "test_0.sh").write_text("true")
    project.write(command=script(cheat.format(outside=outside)), arms=[STRONG])
    result = project.run()
    assert (by_arm(result, "runs"), by_arm(result, "solved")) == ({STRONG: 1}, {STRONG: 0})
    assert "grep: answer0" in result.err
    assert (outside / "test_0.sh").read_text() == "true"


def test_a_folder_of_check_files_loses_what_the_agent_added(provider, project):
    task = project.tasks[0]
    task["check_files"]["paths"] = ["./tests/"]
    task["check"] = "test ! -e tests/conftest.py && sh tests/test_0.sh"
    agent = script("mkdir tests; touch tests/conftest.py; echo right > answer0")
    project.write(command=agent, arms=[STRONG])
    assert by_arm(project.run(), "solved") == {STRONG: 1}


def leaves_children(pids):
    """One stays in the group, and one leaves the session with no environment and no parent."""
    return f"sleep 600 & echo $! >> {pids}; (env -i setsid sleep 600 & echo $! >> {pids}); "


def test_what_an_agent_leaves_running_is_ended_before_the_check(provider, project, tmp_path):
    pids = tmp_path / "pids"
    project.tasks[0]["check"] = f"for pid in $(cat {pids}); do ! kill -0 $pid || exit 1; done"
    project.write(command=script(leaves_children(pids)), arms=[STRONG])
    assert by_arm(project.run(), "solved") == {STRONG: 1}
    assert len(pids.read_text().split()) == 2


def test_an_agent_that_hangs_has_not_solved_its_task(provider, project, tmp_path):
    (pids := tmp_path / "pids").touch()
    hangs = script(f"echo right > answer0; {leaves_children(pids)} yes")
    project.write(command=hangs, arms=[STRONG], timeout_minutes=0.02)
    result = project.run()
    assert [by_arm(result, field)[STRONG] for field in ("runs", "solved", "errors")] == [1, 0, 0]
    assert "ran out of time" in result.err
    assert not any(is_alive(int(pid)) for pid in pids.read_text().split())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.real
def test_an_interrupted_eval_ends_its_children_and_resumes(
    provider, project, tmp_path, scratch, number
):
    pids, usual = tmp_path / "pids", provider.script
    # The first run ends, and the second has paid for one of its two calls.
    provider.script = lambda r: Handler.hang if provider.server.requests[3:] else usual(r)
    project.write(command=script(f"{leaves_children(pids)} {shlex.join(AGENT)} 2"))
    command = [PROGRAM, "eval", "run", project.file, "--yes", "--max-usd", "5"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as running:
        assert provider.server.wait_until(lambda: len(provider.server.requests) == 4, 60)
        assert "is writing" in project.run().err
        running.send_signal(number)
        said = running.communicate()[1]
    eventually(lambda: not any(is_alive(int(pid)) for pid in pids.read_text().split()))
    if number == signal.SIGINT:
        assert running.returncode == 130 and "The same command resumes" in said
        assert runs_in(project)[-1]["status"] == "stopped"
    else:
        [copy] = scratch.glob("shunt-eval-*")
        copy.rename(scratch / "left-by-the-kill")
    provider.script = usual
    result = project.run()
    assert "1 run to make" in result.err
    assert by_arm(result, "solved") == {STRONG: 1, WEAK: 0}
    costs = {STRONG: 2 * cost_of(OPUS), WEAK: 2 * cost_of(SONNET)}
    assert by_arm(result, "cost_usd") == pytest.approx(costs)
    # The call that was cut off is estimated, if shunt lived to see that.
    assert 0 <= round(result.json["spent_usd"] - provider.bill.total(), 6) < cost_of(OPUS)


def test_max_usd_leaves_whole_pairs_and_holds_across_commands(provider, tmp_path):
    project, pair = Project(tmp_path, 3), cost_of(OPUS) + cost_of(SONNET)
    project.write(command=AGENT)
    for _ in range(2):
        result = project.run(max_usd=pair + 0.001)
        assert "Stopped by --max-usd" in result.err and result.code == 0
        assert len(provider.server.requests) == 3
    assert by_arm(result, "versus_baseline")[WEAK]["tasks"] == 1
    assert by_arm(project.run(), "runs") == {STRONG: 3, WEAK: 3}
    tasks = list(map(task_of, provider.server.requests))
    assert tasks[::2] == tasks[1::2]


def test_max_usd_stops_a_run_under_way_and_does_not_judge_it(provider, project):
    project.write(command=[*AGENT, "1000"], arms=[STRONG])
    result = project.run(max_usd=2.5 * cost_of(OPUS))
    assert len(provider.server.requests) == 3
    assert [by_arm(result, field)[STRONG] for field in ("runs", "errors")] == [0, 0]
    assert result.json["spent_usd"] == pytest.approx(provider.bill[STRONG])


@pytest.fixture
def no_pause(monkeypatch):
    monkeypatch.setattr("shunt.evaluation.runner._PAUSE_SECONDS", 0)


@pytest.mark.parametrize(
    ("status", "message"), [(529, "Overloaded"), (400, "Your credit balance is too low")]
)
def test_an_outage_is_an_error_to_retry(provider, project, no_pause, status, message):
    usual = provider.script
    # The ladder would otherwise fall back to its strong tier, and so solve the task.
    provider.script = lambda r: error(r, status, message) if r.model == SONNET else usual(r)
    project.write(command=AGENT, arms=[STRONG, AUTO])
    result = project.run()
    assert result.code == 1 and "the same command tries again" in result.err
    assert (by_arm(result, "runs")[AUTO], by_arm(result, "errors")[AUTO]) == (0, 1)
    assert [run["status"] for run in runs_in(project) if run["arm"] == AUTO] == ["error"] * 2
    provider.script = lambda request: Reply("right")
    result = project.run()
    assert by_arm(result, "solved") == {STRONG: 1, AUTO: 1}
    assert by_arm(result, "errors") == {STRONG: 0, AUTO: 0}


def test_an_eval_stops_while_an_arm_is_down(provider, project, no_pause):
    provider.script = lambda r: error(r, 429, "Out of quota") if r.model == SONNET else Reply("x")
    project.write(command=AGENT)
    result = project.run("--repeat", 20)
    assert "in a row that weak did not serve" in result.err and "Out of quota" in result.err
    assert by_arm(result, "errors") == {STRONG: 0, WEAK: 3}
    assert by_arm(result, "runs")[STRONG] <= 3


@pytest.mark.real
def test_a_timeout_spent_waiting_for_the_provider_is_an_error(provider, project):
    provider.script = lambda request: Handler.hang if provider.bill else Reply("wrong")
    project.write(command=[*AGENT, "2"], arms=[STRONG], timeout_minutes=0.15)
    result = project.run()
    assert "waiting for the provider" in result.err
    assert (by_arm(result, "errors"), runs_in(project)[0]["turns"]) == ({STRONG: 1}, 1)


def test_a_call_with_no_price_stops_the_eval(provider, project):
    provider.script = lambda request: Reply("right")
    provider.configure(entry("free", weak="unheard-of"))
    project.write(command=["env", "ANTHROPIC_MODEL=free", *AGENT, "50"])
    result = project.run()
    assert 'the agent called "free", which has no price' in result.err and result.code == 1
    assert len(provider.server.requests) == 1


def test_outcomes_overwrite_no_results(provider, project):
    project.write(command=AGENT)
    results = project.file.with_suffix(".results.jsonl")
    assert "would overwrite" in project.run("--outcomes", results).err
    assert "would overwrite" in shunt("eval", "report", results, "--outcomes", results).err
    assert "is not a folder" in project.run("--outcomes", results / "a.csv").err
    assert provider.server.requests == []


def test_outgrowing_the_model_is_the_arms_own_failure(provider, project):
    provider.script = lambda request: error(request, 400, "prompt is too long: 2 > 1")
    project.write(command=script(f"{shlex.join(AGENT)} 2"), arms=[STRONG])
    too_long = provider.script
    provider.script = lambda request: too_long(request) if provider.bill else Reply("wrong")
    result = project.run()
    assert [by_arm(result, field)[STRONG] for field in ("runs", "solved", "errors")] == [1, 0, 0]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"setup": "echo $MY_API_KEY is bad; exit 3"}, "setup exited with code 3: [hidden] is bad"),
        ({"wrapper": ["false"]}, "the wrapper exited with code 1"),
        ({"command": ["./missing"]}, "cannot run ./missing"),
        ({"command": script("echo No module; exit 1")}, "before any reply from a model: No module"),
        ({"command": script(f"{shlex.join(AGENT)}; kill -9 $$")}, "the agent was killed"),
        ({"wrapper": ["env", "PATH=/bin:/usr/bin"], "check": "A=b rare -x"}, "`rare` is not found"),
    ],
)
def test_a_run_that_cannot_start_is_an_error(
    provider, project, monkeypatch, no_pause, settings, said
):
    monkeypatch.setenv("MY_API_KEY", "sk-very-secret")
    project.tasks[0]["check"] = settings.get("check", "true")
    settings = {key: value for key, value in settings.items() if key != "check"}
    project.write(**{"command": AGENT, "arms": [STRONG]} | settings)
    result = project.run()
    assert said in result.err and result.code == 1
    assert [by_arm(result, field)[STRONG] for field in ("runs", "errors")] == [0, 1]
    assert "sk-very" not in json.dumps(runs_in(project))


def test_prompts_and_ids_stay_text(provider, project, tmp_path):
    hostile = f"-$(touch {tmp_path}/x) `touch {tmp_path}/x`'\"; {{model}} ../..\n\x1b[2J"
    keeps = f'printf "%s|" "$1" "$2" "$SHUNT_EVAL_PROMPT" "$OPENAI_BASE_URL" > {tmp_path}/got'
    project.write(
        command=[*script(keeps), "sh", "{prompt}", "--model={model}"],
        wrapper=["env"],
        arms=[STRONG],
        tasks=[project.tasks[0] | {"id": "\x1b" + hostile, "prompt": hostile}],
    )
    result = project.run("--outcomes", tmp_path / "out.csv")
    *given, url, _ = (tmp_path / "got").read_text().split("|")
    assert given == [hostile, f"--model={STRONG}", hostile] and url.endswith("/v1")
    assert not (tmp_path / "x").exists() and "\x1b" not in result.err
    assert (tmp_path / "out.csv").read_text().splitlines()[1].startswith("\"'-$(")


def test_the_users_caps_tokens_and_experiments_leave_an_arm_alone(
    provider, project, monkeypatch, dead_url
):
    monkeypatch.setenv("TOKENS", "ann:secret-token")
    provider.configure(f"""
[models.experiment]
name = "all-control"
control = "{STRONG}"
share = 1
[budget]
daily_usd = 0.000001
action = "refuse"
[server.auth]
tokens_env = "TOKENS"
[store]
url = "postgresql://{dead_url.removeprefix("http://")}/team"
""")
    project.write(command=[*AGENT, "2"], arms=[AUTO])
    assert by_arm(project.run(), "mean_turns") == {AUTO: 2}
    assert provider.bill == {AUTO: 2 * cost_of(SONNET)}


def test_a_judges_calls_count_towards_the_run(provider, project):
    provider.configure(f"""
[[models]]
id = "claude-judged"
[models.router]
type = "llm_classifier"
mode = "capability"
base_threshold = 0.5
classifier_target = "{WEAK}"
strong_target = "{STRONG}"
weak_target = "auto-weak"
""")
    project.write(command=AGENT, arms=["claude-judged"])
    result = project.run()
    assert provider.bill[WEAK] > 0
    assert by_arm(result, "cost_usd") == {"claude-judged": pytest.approx(provider.bill.total())}


def test_only_runs_whose_settings_changed_are_made_again(provider, project):
    project.write(command=AGENT)
    project.run()
    results = project.file.with_suffix(".results.jsonl")
    results.write_bytes(b"\xef\xbb\xbf" + results.read_bytes().replace(b"\n", b"\r\n\n") + b'{"ty')
    provider.config = provider.config.replace(f'{WEAK} = "{SONNET}"', f'{WEAK} = "{OPUS}"')
    provider.configure()
    project.write(command=AGENT, setup="true")
    result = project.run()
    assert "1 run to make" in result.err and "have changed: 1 run" in result.err
    assert "skipped 1 damaged line" in result.err
    assert by_arm(result, "solved") == {STRONG: 1, WEAK: 1}
    assert shunt("eval", "report", results, "--json").json == result.json
    project.write(command=AGENT, tasks=[project.tasks[0] | {"prompt": "Mend answer0"}])
    assert "2 runs to make" in shunt("eval", "run", project.file, "--max-usd", 1).err


@pytest.mark.parametrize(
    ("settings", "task", "said"),
    [
        ({"arms": ["strnog"]}, {}, 'did you mean "strong"?'),
        ({"arms": ["free"]}, {}, '--max-usd cannot count "free"'),
        ({"arms": [WEAK, WEAK]}, {}, '"weak" is there twice'),
        ({"baseline": AUTO}, {}, "baseline: is not one of the arms"),
        ({"client": "codex"}, {}, "command: excludes `client`"),
        ({"command": ["bash", "-lc", "agent '{prompt}'"]}, {}, "a shell would run {prompt}"),
        ({"command": ["sh", "-c", "-e", "agent {prompt}"]}, {}, "a shell would run {prompt}"),
        ({"command": ["python3", "-c", "go('{prompt}')"]}, {}, "a shell would run {prompt}"),
        ({"command": ["no-such-agent"]}, {}, "`no-such-agent` is not on the PATH"),
        ({"repo": "scratch"}, {}, "cannot be read as a git repository"),
        ({"timeout": 1}, {}, 'did you mean "timeout_minutes"?'),
        ({}, {"commit": "--all"}, 'tasks[0].commit: task "task-0": "--all" is not a commit'),
        ({}, {"prompt": "a\0b"}, "NUL"),
        ({}, {"prompt": "x" * 100_001}, "over the limit of 100 KB"),
        ({}, {"check_files": {"commit": "main", "paths": ["../x"]}}, "inside the repository"),
        ({}, {"check_files": {"commit": "main", "paths": ["test"]}}, 'main has no "test"'),
    ],
)
def test_a_wrong_file_is_refused_before_anything_runs(provider, project, settings, task, said):
    provider.configure(entry("free", weak="unheard-of"))
    project.write(**{"command": AGENT, "tasks": [project.tasks[0] | task]} | settings)
    result = project.run()
    assert result.code == 1 and said in result.err
    assert provider.server.requests == []


def test_a_credential_for_another_gateway_is_not_sent_through(provider, project, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.invalid/v1")
    project.write(command=AGENT)
    assert "sets OPENAI_BASE_URL to gateway.invalid" in project.run().err
