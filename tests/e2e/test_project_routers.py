"""Real clients in folders that choose their own routers, and what Claude Code shows of shunt."""

import pytest

from shunt.config.document import built_in_text
from tests.e2e.conftest import launched
from tests.support import clients
from tests.support.terminal import claude_terminal
from tests.support.turns import entry, keyed
from tests.support.upstream import Reply, in_order

pytestmark = pytest.mark.real

PROJECT = """
[[models]]
id = "claude-{name}"
router = {{ type = "random", targets = ["{name}"] }}

[[projects]]
path = "{folder}"
model = "claude-{name}"
"""


def project(name, server, folder):
    server.script = in_order(Reply(f"From {name}."))
    folder.mkdir()
    tables = keyed(name, server, "chat") + entry(name, **{name: "small"})
    return tables + PROJECT.format(name=name, folder=folder)


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_two_projects_on_one_daemon(serve, anthropic, openai, upstreams, tmp_path, client):
    tables = (project(name, upstreams(), tmp_path / name) for name in ("shop", "bank"))
    serve(built_in_text().partition("[auxiliary")[0] + "".join(tables))
    if client == "claude":
        environment, command = clients.claude_environment(tmp_path / "home"), ("claude", "-p")
        again = ("--continue",)
    else:
        environment = clients.codex_environment(tmp_path / "home")
        command, again = ("codex", "exec", *clients.CODEX_OPTIONS), ("resume", "--last")

    def answer(folder, *words):
        return launched(environment, tmp_path / folder, *command, *words, "hello")

    assert (answer("shop"), answer("bank")) == ("From shop.", "From bank.")
    assert answer("shop", "--model", "claude-bank") == "From bank."
    assert answer("shop", *again) == "From bank."
    assert (anthropic.requests, openai.requests) == ([], [])


def test_the_status_line_and_the_picker(serve, anthropic, tmp_path, dead_url):
    anthropic.script = in_order(Reply("Finished."))
    serve()
    with claude_terminal(tmp_path, tmp_path / "home", dead_url) as terminal:
        terminal.enter("say something")
        terminal.wait_for("Finished.")
        terminal.wait_for("sonnet")
        terminal.enter("/model")
        terminal.wait_for("claude-auto routes each turn")
        entries = [line for line in terminal.screen.splitlines() if "routes each turn" in line]
        assert ["Auto (shunt)" in line for line in entries] == [True]
        assert "codex-auto" not in terminal.screen
