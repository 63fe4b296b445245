"""Ladders of other vendors' models, under real Claude Code and Codex."""

import pytest

from tests.support import clients
from tests.support.cli import shunt
from tests.support.daemon import ledger_rows
from tests.support.llama import MODEL, llama_server
from tests.support.scripted_model import ScriptedModel, calls, failing_test
from tests.support.terminal import launched
from tests.support.turns import OPUS, entry, keyed
from tests.support.upstream import Reply

MINI, FULL = "gpt-5.4-mini", "gpt-5.5"
ROUTER = '[[models]]\nid = "claude-auto"\n[models.router]\ntype = "ladder"\n'


def openai_ladder(server):
    tiers = f"""tiers = [
  {{ name = "mini", target = "{MINI}", effort = "medium" }},
  {{ name = "full", target = "{FULL}", effort = "high" }},
]"""
    models = entry(MINI, openai=MINI) + entry(FULL, openai=FULL)
    return ROUTER + tiers + keyed("openai", server, "responses") + models


def three_vendors(local_url, vendor):
    tiers = f"""tiers = [
  {{ name = "local", target = "small" }},
  {{ name = "gpt", target = "{FULL}", effort = "high" }},
  {{ name = "opus", target = "{OPUS}", effort = "medium" }},
]
[[upstreams]]
name = "local"
kind = "chat"
base_url = "{local_url}"
auth = "none"
"""
    models = entry(FULL, vendor=FULL) + entry("small", local=MODEL)
    models += "price = { input = 0, output = 0 }\n"
    return ROUTER + tiers + keyed("vendor", vendor, "responses") + models


def decided(turns):
    return [(turn["tier_name"], turn["source"]) for turn in turns if turn["kind"] == "main"]


def replayed(logs):
    [session] = shunt("replay", logs, "--json").json["sessions"]
    return decided(session["turns"])


@pytest.mark.real
def test_codex_climbs_while_a_test_fails(serve, codex, upstreams, tmp_path):
    check = calls("exec_command", cmd=failing_test(tmp_path))
    fix = calls("exec_command", cmd="echo hi > done.txt")
    model = ScriptedModel(check, check, check, fix, check, Reply("Finished."))
    daemon = serve(openai_ladder(openai := upstreams(model)))
    assert (codex("fix the test"), openai.refusals) == ("Finished.", [])
    daemon.stop()
    assert model.served == [(MINI, "medium")] * 3 + [(FULL, "high")] * 2 + [(MINI, "medium")]
    decisions = decided(ledger_rows())
    assert decisions[3:] == [("full", "struggle"), ("full", "steady"), ("mini", "recovered")]
    assert replayed(tmp_path / "home" / ".codex" / "sessions") == decisions


@pytest.mark.real
def test_codex_plans_on_the_upper_tier(serve, upstreams, tmp_path):
    plan = Reply("<proposed_plan>\nAdd stripes.\n</proposed_plan>")
    model = ScriptedModel(
        Reply("Hello."), calls("exec_command", cmd="ls"), plan, Reply("Finished.")
    )
    daemon = serve(openai_ladder(openai := upstreams(model)))
    environment = clients.codex_environment(tmp_path / "home")
    (settings := tmp_path / "home" / ".codex").mkdir()
    (settings / "config.toml").write_text(f'[projects."{tmp_path}"]\ntrust_level = "trusted"')
    options = [word for word in clients.CODEX_OPTIONS if word != "--skip-git-repo-check"]
    # Otherwise keys that come this fast are taken for a paste, in which Enter sends nothing.
    options += ["-c", "disable_paste_burst=true"]
    with launched(["codex", *options], tmp_path, environment, upstreams().url) as terminal:
        terminal.wait_for("claude-auto default")
        # It ignores shift+tab until its session has started.
        terminal.enter("say hello")
        terminal.wait_for("Worked for")
        terminal.press("BTab")
        terminal.wait_for("Plan mode")
        terminal.enter("design the parser")
        terminal.choose("Implement this plan?", "Enter")
        terminal.wait_for("Finished.")
    daemon.stop()
    low, high = (MINI, "medium"), (FULL, "high")
    assert (model.served, openai.refusals) == ([low, high, high, low], [])
    assert decided(ledger_rows())[1:] == [("full", "plan")] * 2 + [("mini", "recovered")]


def test_one_task_climbs_through_three_vendors(serve, claude, anthropic, upstreams, tmp_path):
    check = calls("Bash", command=failing_test(tmp_path))
    fix = calls("Write", file_path=str(tmp_path / "done.txt"), content="hi")
    anthropic.script = model = ScriptedModel(*[check] * 6, fix, check, Reply("Finished."))
    local, vendor = upstreams(model), upstreams(model)
    daemon = serve(three_vendors(local.url, vendor))
    assert claude("fix the test") == "Finished."
    daemon.stop()
    assert local.refusals + vendor.refusals + anthropic.refusals == []
    served = [(turn.api, turn.model) for turn in model.turns]
    small, gpt, opus = ("chat", MODEL), ("responses", FULL), ("messages", OPUS)
    assert served == [small] * 3 + [gpt] * 3 + [opus] * 2 + [small]
    assert replayed(tmp_path / "home" / ".claude" / "projects") == decided(ledger_rows())


@pytest.mark.real
def test_a_real_local_model_is_the_lowest_tier(serve, claude, anthropic, upstreams, tmp_path):
    check = calls("Bash", command=failing_test(tmp_path))
    anthropic.script = model = ScriptedModel(check, check, check, Reply("Finished."))
    # The client's usual instructions and tools do not fit this model's window.
    brief = ("--bare", "--system-prompt", "Be brief.", "--tools", "Bash")
    with llama_server() as url:
        config = three_vendors(url, vendor := upstreams(model))
        daemon = serve(config + "limits = { max_output_tokens = 200 }\n")
        assert claude("Say hello.", *brief)
        assert claude("that's wrong", "--continue", *brief) == "Finished."
        daemon.stop()
    assert vendor.refusals + anthropic.refusals == []
    assert ledger_rows()[0]["upstream"] == "local"
    assert model.served == [(FULL, "high")] * 3 + [(OPUS, "medium")]
