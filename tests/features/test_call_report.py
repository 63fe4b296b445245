"""The kind and the outcome of one tool call."""

import json
import subprocess
import sys

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shunt.config.routers.tools import ToolSemantics
from shunt.features.call_kinds import Check
from shunt.features.call_report import CallReport, report_call
from shunt.wire import jsonio
from shunt.wire.outline import Block

CATEGORIES = ToolSemantics(mutate=["mcp__db__migrate"], new=["Deploy"]).categories()
TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 3, in f\nKeyError: 7\n'


def block(**fields: object) -> Block:
    return jsonio.decode(json.dumps(fields).encode(), Block)


def report(name: str, given: object, output: object = "", flag: bool | None = None) -> CallReport:
    """A `flag` of None stands for a client that has no error flags."""
    call, result = block(name=name, input=given), block(content=output, is_error=flag)
    return report_call(call, result, CATEGORIES, has_error_flags=flag is not None)


def bash(command: str, output: object = "", code: int = 0) -> CallReport:
    content = f"Exit code {code}\n{output}" if code else output
    return report("Bash", {"command": command}, content, bool(code))


def check_of(command: str) -> Check:
    check = bash(command).check
    assert check
    return check


def codex(output: str, status: str = "exited with code 0") -> str:
    return f"Chunk ID: 1f\nWall time: 0.2 seconds\nProcess {status}\nOutput:\n{output}"


def script_output(text: str) -> list[dict[str, str]]:
    header = "Script completed\nWall time 0.1 seconds\nOutput:\n"
    return [{"type": "text", "text": header}, {"type": "text", "text": text}]


KINDS = {
    "read": [
        "cat a.py | head -5",
        "cd src && grep -rn 'pytest > x' . 2>/dev/null",
        "sed -n '1,20p' a.py",
        "git -C app status --short; git diff; git branch -a; git stash list",
        "find . -name '*.py' -exec grep -l x {} +",
        "ls | xargs -n 1 wc -l",
        'for f in a b; do echo "$f"; cat "$f"; done',
        "sleep 5; tail build.log",
        "pytest --version",
        "pytest --collect-only",
        "which pytest",
        "command -v pytest",
        "echo $PATH",
        'python -c "import numpy; print(numpy.__version__)"',
        "cat <<E\npytest\nrm x\nE",
        "ls # && pytest",
        "arm-none-eabi-objdump -d a.elf",
        "gh pr view 3",
        "sqlite3 a.db 'SELECT count(*) FROM users'",
        "cat {\U0010fffd \U000e0100",
    ],
    "edit": [
        "cat > test_a.py <<'E'\nimport pytest\nE",
        "cat <<E > a.txt\nnever closed",
        "echo x >> notes",
        "> empty",
        "echo x | sudo tee /etc/motd",
        "sed -i.bak s/a/b/ f",
        "perl -pi -e s/a/b/ f",
        "git apply fix.diff",
        "git checkout -- a.py",
        "mkdir b && mv a b",
        "apply_patch <<'E'\n*** Begin Patch\nE",
        "python3 - <<E 2>&1 | tail -3\nopen('a', 'w').write('x')\nE",
        "node -e \"require('fs').writeFileSync('a', 'x')\"",
        "python gen.py > table.csv",
        "python patch_checker.py",
        "ruff format .",
        "npx prettier --write .",
    ],
    "other": [
        "python app.py",
        "echo pytest",
        "python make_test_data.py",
        "python -c \"print(open('a').read())\"",
        "pip install pytest",
        "npm ci",
        "pdm add pytest",
        "hatch run docs:serve",
        "psql -c 'DELETE FROM a WHERE id IN (SELECT 1)'",
        "python app.py; rm -f /tmp/out",
        "npm run dev",
        "make clean",
        "mkdir -p tests",
        "curl -s localhost | jq .",
        "nohup ./server > server.log 2>&1 &",
        "git checkout -b fix.it",
        "git commit -m \"$(cat <<'E'\nDon't run pytest > x\nE\n)\" && git push",
    ],
    "check": [
        "cd app && FOO=1 timeout -s KILL 60 uv run --with x pytest -q 2>&1 | tail",
        "PY=/usr/bin/python3.12; $PY -W error -m pytest",
        "(cd web; npx --yes tsc --noEmit)",
        "bash -lc 'cd a && cargo +nightly test'",
        "bash <<E\ngo vet ./...\nE",
        "docker compose exec -T web bundle exec rspec",
        "docker exec -u app box sh -c 'make -j 4'",
        "env -u X nice -n 5 ./gradlew :app:test",
        "for t in a b; do python tests/runtests.py $t; done",
        "out=$(mypy .); echo $out",
        "pnpm --filter web exec vitest run",
        "yarn jest",
        "node --test",
        "mvn -q clean install",
        "gcc -O2 -o a a.c && ./a",
        "python reproduce_issue.py",
        "bin/test sympy/core",
        "python manage.py test",
        "black --check .",
        "pytest \\\n  -q",
        "pdm run test",
        "pdm test",
        "pnpm turbo test",
        "pdm run pytest",
        "hatch run test:cov",
        "hatch test",
        "poetry run poe test",
        "invoke test",
        "java -cp .:junit.jar org.junit.runner.JUnitCore ATest",
        "java -jar junit-platform-console-standalone.jar --scan-classpath",
    ],
}


@pytest.mark.parametrize(("kind", "command"), [(k, c) for k in KINDS for c in KINDS[k]])
def test_kind_of_command(kind: str, command: str) -> None:
    found = bash(command)
    assert (found.kind, found.edits, bool(found.check)) == (kind, kind == "edit", kind == "check")


@pytest.mark.parametrize(
    ("command", "edits"),
    [
        ("ls > /tmp/files.txt", False),
        ("echo x > $TMPDIR/a", False),
        ('f=$(mktemp); git diff > "$f"', False),
        ("cat > /private/tmp/a.py <<E\nx\nE", False),
        ("cd /tmp && cat > a.py <<E\nx\nE", False),
        ("git diff | tee -a /var/tmp/d.patch", False),
        ("cp a.py /tmp/", False),
        ("sed -i s/a/b/ /tmp/a", False),
        ("python -c \"open('/tmp/a', 'w').write('x')\"", False),
        ("rm -rf __pycache__ a.py", False),
        ("find . -name '*.pyc' -delete", False),
        ("find . -name '*.pyc' -exec rm {} +", False),
        ("git clean -fd", False),
        ("cp /tmp/a.py a.py", True),
        ("git apply /tmp/d.patch", True),
        ("sed s/a/b/ a > /tmp/a && mv /tmp/a a", True),
        ("cd /tmp; cd /app; echo x > a", True),
        ("echo x | tee a /tmp/a", True),
        ("echo x > /tmpl/a", True),
        ("echo x > /tmp/project/a", True),
        ("cd /tmp/project && echo x > a", True),
        ("echo x > tmp/a", True),
        ("rm a; touch b", True),
    ],
)
def test_scratch_work_does_not_edit_the_project(command: str, edits: bool) -> None:
    assert (bash(command).kind, bash(command).edits) == ("edit", edits)


def test_a_check_can_edit_too() -> None:
    found = bash("cat > a.py <<E\nx = 1\nE\ncd app && pytest -q tests | tail")
    assert (found.kind, found.edits, found.command) == ("check", True, "pytest -q tests")
    assert bash("eslint --fix .").edits
    assert not bash("pytest > out.txt").edits
    assert not bash("pytest | tee out.txt").edits


@pytest.mark.parametrize(
    ("command", "label"),
    [
        ("python -m pytest", "`pytest`"),
        ("npm run test", "`npm test`"),
        ("npm run lint", "`npm run lint`"),
        ("npm run test:secret", "A check"),
        ("cargo build --release", "`cargo build`"),
        ("make secret", "`make`"),
        ("./verify_secret.sh", "A test script"),
        ("pytest && ruff check", "`pytest`"),
    ],
)
def test_label_holds_none_of_the_users_text(command: str, label: str) -> None:
    assert check_of(command).label == label


@pytest.mark.parametrize(
    ("passing", "failing", "covers"),
    [
        ("pytest", "pytest tests/a.py::x", True),
        ("pytest ./tests/", "pytest tests/a.py tests/b.py", True),
        ("cd x; uv run pytest -k one --tb short tests/a.py | tail", "pytest tests/a.py", True),
        ("pytest a.py b.py", "pytest b.py a.py", True),
        ("go test ./...", "go test -run X ./pkg/a", True),
        ("python runtests.py auth", "./runtests.py auth.Login", True),
        ("pytest tests/a.py::x", "pytest tests/a.py", False),
        ("pytest tests/a.py", "pytest tests/b.py", False),
        ("cargo build", "cargo test", False),
        ("make lint", "make test", False),
    ],
)
def test_scopes(passing: str, failing: str, covers: bool) -> None:
    assert (check_of(passing).scopes[-1] in check_of(failing).scopes) is covers


def test_a_deep_target_has_few_scopes() -> None:
    one, other = (check_of(f"pytest a/b/c/d/e/f/g.py::{name}").scopes for name in "xy")
    assert len(one) == 6
    assert one[-1] != other[-1]


@pytest.mark.parametrize(
    ("command", "output", "code", "outcome"),
    [
        ("pytest | tail", "==== 1 failed, 3 passed in 0.2s ====", 0, "failed"),
        ("pytest | tail", "3 passed, 1 error in 0.2s", 0, "failed"),
        ("pytest | tail", "\x1b[31m2 failed\x1b[0m in 1s", 0, "failed"),
        ("npx jest || true", "Tests:       1 failed, 4 passed, 5 total", 0, "failed"),
        ("npx vitest | tail", "      Tests  1 failed | 3 passed (4)", 0, "failed"),
        ("go test | tail", "--- FAIL: TestA (0.00s)", 0, "failed"),
        ("cargo build 2>&1 | head", "error[E0308]: mismatched types", 0, "failed"),
        ("mvn test | tail", "Tests run: 4, Failures: 1, Errors: 0", 0, "failed"),
        ("rspec | tail", "4 examples, 1 failure", 0, "failed"),
        ("make | tail", "make: *** [all] Error 2", 0, "failed"),
        ("mypy . | tail", "Found 2 errors in 1 file", 0, "failed"),
        ("python repro.py", "FAIL: got 2", 0, "failed"),
        ("python a.py 2>&1 | tail", TRACEBACK, 0, "failed"),
        ("python a.py | head", f"{TRACEBACK}Exception ignored\nBrokenPipeError: 32", 0, "failed"),
        ("./a > log 2>&1; tail log", "Segmentation fault", 0, "failed"),
        ('./a; echo "exit: $?"', "exit: 3", 0, "failed"),
        ("cat a | head", "cat: a: No such file or directory", 0, "failed"),
        ("cat a && grep x b", "cat: a: No such file or directory", 1, "failed"),
        ("grep x missing", "", 2, "failed"),
        ("python compare.py", "case 1: OK\ncase 2: FAIL", 0, "failed"),
        ("python compare.py", "PASS: 2\nFAIL: 0", 0, "ok"),
        ("ls out 2>/dev/null", "", 2, "ok"),
        ("ls out 2>&1", "ls: cannot access 'out': No such file or directory", 2, "failed"),
        ("grep x a && ./run", "", 1, "failed"),
        ("pytest | tail", "3 passed, 1 xfailed, 2 warnings in 1s", 0, "ok"),
        ("pytest -s | tail", f"{TRACEBACK}ERROR: 2 jobs failed\n3 passed in 1s", 0, "ok"),
        ("cargo test | tail", "test result: ok. 3 passed; 0 failed; 0 ignored", 0, "ok"),
        ("eslint . | tail", "\u2716 2 problems (0 errors, 2 warnings)", 0, "ok"),
        ("ruff check --fix", "Found 2 errors (2 fixed, 0 remaining).", 0, "ok"),
        ("python check.py", "It failed as expected: no such key", 0, "ok"),
        ("python a.py", TRACEBACK, 0, "ok"),
        ("python a.py | head", f"{TRACEBACK}BrokenPipeError: [Errno 32]", 0, "ok"),
        ("tail ci.log", f"{TRACEBACK}1 failed in 1s\nexit code 1", 0, "ok"),
        ("ls | grep x", "", 1, "ok"),
        ("test -f a && cat a", "", 1, "ok"),
        ("git diff --quiet", "", 1, "ok"),
        ("pytest | grep FAILED", "", 1, "ok"),
    ],
)
def test_outcome(command: str, output: str, code: int, outcome: str) -> None:
    assert bash(command, output, code).outcome == outcome


JS_STACK = "      at Context.<anonymous> (a.js:1:58)\n      at process.run (node:timers:483:21)"
VERDICTS = {
    "failed": [
        ("mvn -q test", "[\x1b[1;31mERROR\x1b[m] [Help 1] http://cwiki.apache.org\n\x1b[0m"),
        ("mvn -q compile", "[ERROR] /a/A.java:[5,9] cannot find symbol"),
        ("npx mocha", f"{JS_STACK}\n\n\n"),
        ("node --test", f"{JS_STACK} {{\n    actual: 1,\n    expected: 2\n  }}"),
        ("node --test", "    code: 'ERR_ASSERTION',\n    actual: 1\n  }"),
        ("rspec", "0 examples, 0 failures, 1 error occurred outside of examples"),
        ("rake test", "rake aborted!\nTasks: TOP => test"),
        ("pytest --cov", "FAIL Required test coverage of 80% not reached.\n12 passed in 1s"),
        ("pre-commit run -a", "ruff........Failed\n- hook id: ruff\nmypy........Passed"),
        ("nox", "nox > Session tests failed."),
        ("vitest", "      Tests  1 passed (1)\n     Errors  1 error\n   Duration  451ms"),
        ("eslint .", "ESLint found too many warnings (maximum: 0)."),
        ("webpack", "webpack 5.90.0 compiled with 1 error in 1200 ms"),
        ("turbo test", " Tasks:    2 successful, 3 total\n ERROR  run failed: command  exited (1)"),
        ("ng test", "TOTAL: 1 FAILED, 4 SUCCESS"),
        ("go vet", "# a\nvet: ./a.go:2:10: undefined: x"),
        ("golangci-lint run", "2 issues:\n* errcheck: 2"),
        ("cargo fmt --check", "\x1b(B\x1b[mDiff in /a/main.rs:1:\n-fn a(){}\n+fn a() {}"),
        ("sbt test", "[error] Failed tests:\n[error] \tASpec"),
        ("meson test", "Ok:      3\nExpected Fail:   0\nFail:      1\nTimeout:   0"),
        ("./unit_tests", "[  PASSED  ] 3 tests.\n[  FAILED  ] 1 test, listed below:"),
        ("./run_tests.sh", "Passed: 3, Failed: 0\nPassed: 1, Failed: 2"),
        ("./run_tests.sh", "FAIL: 0 != 1"),
        ("./run_tests.sh", "FAIL: got 2\n\nPASS"),
        ("bats test", "not ok 1 a\nok 2 exits after 3 failed logins"),
    ],
    "ok": [
        ("./run_tests.sh", "Passed: 12\nFailed: 0"),
        ("./run_tests.sh", "Error: expected\nPASSED: 12 FAILED: 0"),
        ("make check", "# PASS:  3\n# XFAIL: 1\n# FAIL:  0\n# ERROR: 0"),
        ("meson test", "Ok:      3\nExpected Fail:   1\nFail:      0"),
        ("./unit_tests", "Error: bad input\n[       OK ] A.B (0 ms)\n[  PASSED  ] 3 tests."),
        ("go test -v", "main.go:12: error connecting\n--- PASS: TestA\nPASS\nok  \ta\t0.004s"),
        ("go test -v", "main.go:12: error: refused\nPASS\nok  \ta\t0.004s"),
        ("mypy .", "a.py:3:1: note: Not checked\nSuccess: no issues found in 3 source files"),
        ("mypy .", "a.py:3:1: note: Not checked"),
        ("bats test", "1..1\nok 1 exits after 3 failed logins"),
        ("npx mocha", f"{JS_STACK}\n  5 passing (10ms)"),
        ("pytest -qq", "....   [100%]"),
        ("tox", "  py311: OK (3.2 seconds)\n  congratulations :) (3.3 seconds)"),
        ("mvn -q test", ""),
        ("mvn -q test", "(Bash completed with no output)"),
        ("npm run build", "dist/a.js  12 kB"),
    ],
    None: [
        ("node --test", "    operator: 'strictEqual'\n  }"),
        ("npm run test:unit", "a.js | 80 | 75 |"),
        ("./gradlew :app:test", "3 actionable tasks: 1 executed"),
        ("tox", "see the log"),
        ("mvn -q test", "WARN retrying\n\tat a.BTest.x(BTest.java:3)"),
    ],
}


@pytest.mark.parametrize(
    ("verdict", "command", "output"), [(v, *row) for v in VERDICTS for row in VERDICTS[v]]
)
def test_verdict_behind_tail(verdict: str | None, command: str, output: str) -> None:
    found = bash(f"{command} 2>&1 | tail", output)
    assert (found.kind, found.outcome) == ("check", verdict or "ok")
    assert bool(found.check) is bool(verdict)


def test_a_known_exit_code_is_a_verdict() -> None:
    assert bash("npm test", "a.js | 80 | 75 |").check
    assert bash('npm test > log; echo "exit: $?"', "exit: 0").check
    assert not bash("npm test > log; echo done", "done").check


@pytest.mark.parametrize("name", ["Bash", "Edit"])
@pytest.mark.parametrize("flag", [True, None])
@pytest.mark.parametrize(
    "message",
    [
        "The user rejected permission to use this specific tool call.",
        "Error: The user rejected permission to use this specific tool call.",
        "The user has specified a rule which prevents you from using this specific tool call.",
        "PreToolUse:Bash hook error: [guard.sh]: Blocked",
        "Hook PreToolUse:Bash denied this tool",
        "Edit operation blocked by hook:\n- [guard.sh]: no",
    ],
)
def test_a_refused_call_is_declined(name: str, flag: bool | None, message: str) -> None:
    found = report(name, {"command": "touch a; pytest"}, message, flag)
    assert (found.outcome, found.edits, found.check) == ("declined", False, None)


def task_output(status: str, code: int | None, text: str, tag: str = "output") -> str:
    exit_code = "" if code is None else f"<exit_code>{code}</exit_code>\n\n"
    return f"<status>{status}</status>\n\n{exit_code}<{tag}>\n{text}\n</{tag}>"


@pytest.mark.parametrize(
    ("name", "start", "tag"),
    [
        ("BashOutput", "", "stdout"),
        ("TaskOutput", "<retrieval_status>success</retrieval_status>\n\n", "output"),
    ],
)
@pytest.mark.parametrize(
    ("status", "code", "text", "expected"),
    [
        ("failed", 1, "1 failed in 9s", ("check", "failed", True)),
        ("completed", 0, "1 failed in 9s", ("check", "failed", True)),
        ("completed", 0, "2 passed in 9s", ("check", "ok", True)),
        ("completed", 0, "built", ("read", "ok", False)),
        ("failed", 1, TRACEBACK, ("read", "failed", False)),
        ("running", None, TRACEBACK, ("read", "ok", False)),
        ("killed", 137, "listening", ("read", "ok", False)),
        ("completed", None, "A subagent saw:\n1 failed in 9s", ("read", "ok", False)),
    ],
)
def test_output_of_a_background_task(name, start, tag, status, code, text, expected) -> None:
    found = report(name, {}, start + task_output(status, code, text, tag), False)
    assert (found.kind, found.outcome, bool(found.check)) == expected


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        (codex("", "exited with code 2"), "failed"),
        (codex("Process exited with code 2"), "ok"),
        ("<returncode>1</returncode>\n<output>\nno\n</output>", "failed"),
        ('{"returncode": 1, "output": "no"}', "failed"),
        ('{"output": "no", "metadata": {"exit_code": 0}}', "ok"),
        ("no\n[Command finished with exit code 2]", "failed"),
        ("no\n\nCommand exited with code 2", "failed"),
        ("[Command finished with exit code -1]", "ok"),
        (TRACEBACK, "failed"),
        ("exec command rejected by user", "declined"),
    ],
)
def test_outcome_without_an_error_flag(output: str, outcome: str) -> None:
    assert report("bash", {"command": "./run"}, output).outcome == outcome


@pytest.mark.parametrize(
    "found",
    [
        lambda: bash("pytest", "bash: pytest: command not found", 127),
        lambda: bash("python -m pytest | tail", "/bin/python: No module named pytest"),
        lambda: bash("timeout 5 pytest", "", 124),
        lambda: bash("pytest | head -1", "== test session starts =="),
        lambda: bash("make test > log 2>&1 &"),
        lambda: bash("pytest", "Command running in background with ID: b1"),
        lambda: report("Bash", {"command": "pytest", "run_in_background": True}, "", False),
        lambda: report("Bash", {"command": "pytest"}, "The user doesn't want to proceed", True),
        lambda: report("exec_command", {"cmd": "pytest"}, codex("F", "running with session ID 4")),
    ],
)
def test_a_check_without_a_verdict(found) -> None:
    assert (found().kind, found().check) == ("check", None)


@pytest.mark.parametrize(
    ("name", "given", "kind"),
    [
        ("Read", {}, "read"),
        ("edit", {}, "edit"),
        ("TodoWrite", {}, "plan"),
        ("mcp__db__migrate", {}, "edit"),
        ("Deploy", {}, "other"),
        ("mcp__chat__send", {"command": "pytest"}, "other"),
        ("shell", {"command": ["bash", "-lc", "cd a && pytest"]}, "check"),
        ("shell", {"command": ["rg", "a > b"]}, "read"),
        ("PowerShell", {"command": "pytest 2>&1 | Select-Object -Last 5"}, "check"),
        ("PowerShell", {"command": "Get-Content a.py 2>$null"}, "read"),
        ("bash_command", {"keystrokes": "make\n"}, "check"),
        ("str_replace_editor", {"command": "view"}, "read"),
        ("str_replace_editor", {"command": "create"}, "edit"),
        ("exec", {"input": "await tools.exec_command({cmd: 'rg \\'a > b\\' \"c\"'})"}, "read"),
        ("exec", {"input": 'await tools.exec_command({"cmd":"ls\\nnpm test"})'}, "check"),
        ("exec", {"input": "await tools.apply_patch(patch)"}, "edit"),
        ("exec", {"input": "await tools.update_plan({})"}, "plan"),
    ],
)
def test_kind_of_tool(name: str, given: object, kind: str) -> None:
    assert report(name, given).kind == kind


def test_an_edit_that_failed_changed_nothing() -> None:
    found = report("Edit", {}, "<tool_use_error>String not found</tool_use_error>", True)
    assert (found.outcome, found.edits, bool(found.error)) == ("failed", False, True)


def test_exit_code_inside_a_codex_script() -> None:
    script = {"input": "text(JSON.stringify(await tools.exec_command({cmd: `make`})))"}
    ended = report("exec", script, script_output('{"exit_code":2,"output":"no\\n"}'))
    running = report("exec", script, script_output('{"session_id":7,"output":""}'))
    assert (ended.outcome, ended.check) == ("failed", check_of("make"))
    assert (running.outcome, running.check) == ("ok", None)


def test_a_polled_check_is_known_by_its_summary() -> None:
    found = report("write_stdin", {}, codex("== 1 failed in 90.1s ==", "exited with code 1"))
    assert (found.kind, found.outcome, found.check) == ("check", "failed", check_of("pytest"))
    assert report("write_stdin", {}, codex("bye")).kind == "other"


def test_the_same_error_has_the_same_fingerprint() -> None:
    def error(output: str) -> int:
        return bash("pytest | tail", output, 1).error

    first = error("E   KeyError\nFAILED a.py::x - at 0x7f01 in /tmp/p1/a:12\n1 failed in 0.2s")
    assert first == error("FAILED a.py::x - at 0x7fe2 in /tmp/q/a:14\n1 failed, 2 passed in 3s")
    assert first != error("FAILED a.py::y - at 0x7f01 in /tmp/p1/a:12\n1 failed in 0.2s")
    assert error("") == error("1 failed in 0.2s") == bash("pytest", "1 passed").error == 0


@pytest.mark.parametrize("shift", range(7))
def test_long_texts_are_read_at_their_ends(shift: int) -> None:
    filler = 'a\\"\u00e9\U0001f600\n' * 5000 + "b" * shift
    command = f"cat > a <<E\n{'b' * shift}{filler}\nE\ncat > b <<END\n{filler}\nEND\npytest | tail"
    for output in (f"{filler}\n1 failed in 1s", script_output(f"{filler}\n1 failed in 1s")):
        found = bash(command, output)
        assert (found.kind, found.edits, found.outcome) == ("check", True, "failed")


def test_long_commands_keep_their_kind() -> None:
    assert bash("pytest " + "tests/a.py " * 500).kind == "check"
    assert bash("cat " + "some/file " * 5000).kind == "read"
    assert bash("cat some/file; " * 5000 + "make").kind == "check"


@pytest.mark.parametrize(
    "unit", ["(", "$(", "a|", "<<E ", "eval ", "env ", "a=$a$a;", "npm deno ", "find -exec "]
)
def test_deep_nesting(unit: str) -> None:
    assert bash(unit * 5000).outcome == "ok"


_PIECES = st.sampled_from(
    [
        *"'\"`\\\n(){}[]<>|&;$#=- \0\ud800\U0010fffd",
        *("<<E", "\nE\n", "$(", "2>", " -c ", " -m ", " run ", "--", "cmd:", "tools.shell("),
        *("git ", "npm ", "python ", "bash ", "make ", "find ", "docker ", "uv ", "tar ", "x="),
    ]
)
_TEXTS = st.lists(_PIECES, max_size=20).map("".join)
_VALUES = _TEXTS | st.none() | st.integers() | st.lists(_TEXTS | st.none(), max_size=3)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    name=st.sampled_from(["Bash", "exec", "write_stdin", "str_replace_editor", "Edit"]),
    given=_VALUES | st.dictionaries(st.sampled_from(["command", "input"]), _VALUES, min_size=1),
    output=_VALUES | _VALUES.map(lambda text: [{"text": text}]),
    flag=st.none() | st.booleans(),
)
def test_nothing_raises(name: str, given: object, output: object, flag: bool | None) -> None:
    found = report(name, given, output, flag)
    assert len(found.command) <= 80
    assert msgspec.json.encode(found)


def test_blocks_without_fields() -> None:
    assert report_call(Block(name="Bash"), Block(), {}, has_error_flags=False).kind == "other"


def test_importing_loads_no_parser() -> None:
    code = "import sys, shunt.features.call_report; sys.exit('tree_sitter' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
