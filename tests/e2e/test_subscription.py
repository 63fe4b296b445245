"""Real Claude Code on a dummy subscription, through a day of its limits."""

import json
import os
import re
import time
from contextlib import contextmanager

import pytest

from shunt.config import paths
from tests.support import clients
from tests.support.cli import PROGRAM, shunt
from tests.support.daemon import eventually, ledger_rows
from tests.support.metered_plan import HOUR, OAUTH_BETA, MeteredPlan
from tests.support.terminal import launched
from tests.support.turns import OPUS, SONNET
from tests.support.upstream import Reply

pytestmark = pytest.mark.real


def numbered(name):
    def script(request):
        number = max(map(int, re.findall(rb"Zebra (\d)", request.body)), default=0)
        return Reply(f"Answer {number} from {name}." if request.json.get("tools") else "{}")

    return script


@pytest.fixture
def plan(anthropic):
    anthropic.script = metered = MeteredPlan(numbered("the plan"))
    return metered


@pytest.fixture
def proxy(upstreams):
    """Gets whatever the client would send to its maker."""
    return upstreams().url


def logged_in(folder, who):
    environment = clients.claude_environment(folder / who)
    del environment["ANTHROPIC_API_KEY"]
    return environment | {"CLAUDE_CODE_OAUTH_TOKEN": f"sk-ant-oat01-dummy-{who}"}


@contextmanager
def terminal_of(who, folder, proxy, **variables):
    environment = logged_in(folder, who) | variables
    state = {
        "hasCompletedOnboarding": True,
        "projects": {str(folder): {"hasTrustDialogAccepted": True}},
    }
    (folder / who / ".claude.json").write_text(json.dumps(state))
    with launched(["claude", "--permission-mode", "plan"], folder, environment, proxy) as terminal:
        terminal.wait_for("plan mode on")
        yield terminal


def last_turn():
    row = [row for row in ledger_rows() if row["kind"] == "main" and row["status"] == 200][-1]
    return row["target"], row["source"], row["billing"]


def test_conserving_a_limit_for_opus_overflow_and_the_return(
    serve, anthropic, plan, upstreams, proxy, tmp_path, monkeypatch
):
    paid = upstreams(numbered("the key"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-paid-key")
    assert shunt("init", "--overflow", "anthropic").code == 0
    serve(paths.default_config().read_text().replace("https://api.anthropic.com", paid.url))
    account = plan.accounts["sk-ant-oat01-dummy-ann"]
    with terminal_of("ann", tmp_path, proxy, ANTHROPIC_API_KEY="dummy-paid-key") as terminal:

        def ask(number, server, expected, status_line):
            terminal.enter(f"Zebra {number}")
            terminal.wait_for(f"Answer {number} from {server}.")
            eventually(
                lambda: any(r["task"] == number for r in ledger_rows() if r["kind"] == "main")
            )
            eventually(lambda: last_turn() == expected)
            terminal.wait_for(status_line)

        # A turn is routed by what the reply before it reported.
        ask(1, "the plan", (OPUS, "plan", "subscription"), "5h 0%")
        account.five_hour.set(0.9, 2 * HOUR)
        ask(2, "the plan", (OPUS, "plan", "subscription"), "5h 90% out")
        account.five_hour.set(0.1, 2 * HOUR)
        ask(3, "the plan", (SONNET, "quota", "subscription"), "Conserving on sonnet")

        account.opus.set(1, 2 * HOUR)
        ask(4, "the plan", (SONNET, "fallback", "subscription"), "7d opus spent")
        ask(5, "the plan", (SONNET, "fallback", "subscription"), "7d opus spent")
        assert (account.refused, paid.requests) == ([OPUS], [])

        account.five_hour.set(1, 15)
        ask(6, "the key", (SONNET, "fallback", "key"), "overflow: paid $")
        time.sleep(max(account.five_hour.resets - time.time(), 0))
        ask(7, "the plan", (SONNET, "fallback", "subscription"), "est. saved")
        assert "overflow" not in terminal.screen
    assert {request.credential for request in paid.requests} == {"dummy-paid-key"}
    assert not any(OAUTH_BETA in request.betas for request in paid.requests)
    assert (anthropic.refusals, paid.refusals) == ([], [])


def test_with_no_overflow_the_client_shows_its_own_limit_message(serve, plan, proxy, tmp_path):
    serve()
    plan.accounts["sk-ant-oat01-dummy-ann"].five_hour.set(1, HOUR)
    with terminal_of("ann", tmp_path, proxy) as terminal:
        terminal.enter("Zebra 1")
        terminal.wait_for("hit your limit")
        terminal.wait_for("Continuing automatically at")
        terminal.wait_for("5h spent")


def test_two_accounts_on_one_daemon(serve, plan, proxy, tmp_path):
    serve()
    plan.accounts["sk-ant-oat01-dummy-ann"].weekly.set(1, HOUR)
    plan.accounts["sk-ant-oat01-dummy-bob"].five_hour.set(0.9, 2 * HOUR)
    own = {name: value for name, value in os.environ.items() if name.startswith("SHUNT_")}

    def plans(who):
        command = [PROGRAM, "claude", "-p", "Zebra 1", "--permission-mode", "plan"]
        environment = logged_in(tmp_path, who) | own | {"HTTPS_PROXY": proxy}
        return clients.run_client(command, tmp_path, environment).stdout

    assert "hit your limit" in plans("ann")
    for who, expected in (("bob", OPUS), ("bob", SONNET), ("cat", OPUS), ("cat", OPUS)):
        before = len(ledger_rows())
        assert "Answer 1 from the plan." in plans(who)
        eventually(lambda before=before: len(ledger_rows()) > before)
        assert last_turn()[0] == expected
