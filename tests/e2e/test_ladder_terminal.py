"""The built-in ladder, under real Claude Code in its terminal interface."""

import json
import re
from functools import partial

import pytest

from tests.support.cli import shunt
from tests.support.daemon import eventually, ledger_rows
from tests.support.scripted_model import ScriptedModel, calls, failing_test
from tests.support.terminal import claude_terminal
from tests.support.turns import OPUS, SONNET
from tests.support.upstream import Reply

pytestmark = pytest.mark.real

LOW, HIGH = (SONNET, "high"), (OPUS, "medium")
# It is in prompts and commands, and must be in nothing that shunt keeps.
PRIVATE = "zebra"
PLAN_QUESTION = "Would you like to proceed?"


def decided(turns):
    """The session's name is asked for on the side when a plan is approved, and is not logged."""
    own = (t for t in turns if t["kind"] == "main" and "outside the conv" not in t["reason"])
    return [(turn["tier_name"], turn["source"]) for turn in own]


class Session:
    def __init__(self, terminal, model, folder):
        self.terminal, self.model, self.folder = terminal, model, folder
        self._last_words = ""

    def begin(self, prompt, *steps):
        self._last_words = f"Finished after turn {len(self.model.turns) + len(steps)}."
        self.model.steps.clear()
        self.model.steps.extend([*steps, Reply(self._last_words)])
        self.terminal.enter(prompt)

    def finish(self):
        self.terminal.wait_for(self._last_words)
        eventually(lambda: len(self.decisions) == len(self.model.turns))

    def ask(self, prompt, *steps):
        self.begin(prompt, *steps)
        self.finish()

    def enter_plan_mode(self):
        for mode in ("accept edits on", "plan mode on"):
            self.terminal.press("BTab")
            self.terminal.wait_for(mode)

    @property
    def decisions(self):
        return decided(ledger_rows())

    @property
    def status(self):
        session = self.model.turns[-1].headers["x-claude-code-session-id"]
        return shunt("statusline", stdin=json.dumps({"session_id": session})).out


def why():
    return " ".join(shunt("why").out.split())


def replayed(path):
    return decided(
        t for one in shunt("replay", path, "--json").json["sessions"] for t in one["turns"]
    )


@pytest.fixture
def session(serve, anthropic, upstreams, home, tmp_path):
    """Afterwards checks that nothing was refused, replay agrees, and no text was kept."""
    folder, user = tmp_path / "work", tmp_path / "home"
    folder.mkdir()
    anthropic.script = model = ScriptedModel()
    daemon = serve(capture=tmp_path / "captures")
    allowed = ("--allowedTools", "Write", f"Bash({failing_test(folder).split(' -m')[0]} *)")
    with claude_terminal(folder, user, upstreams().url, *allowed) as terminal:
        yield (session := Session(terminal, model, folder))
        # The client writes its log a little later.
        logs = user / ".claude" / "projects"
        eventually(lambda: shunt("replay", logs).code == 0)
        eventually(lambda: len(replayed(logs)) == len(model.turns))
    daemon.stop()
    assert anthropic.refusals == []
    assert replayed(logs) == replayed(tmp_path / "captures") == session.decisions
    kept = {file.name: file.read_bytes() for file in home.rglob("*") if file.is_file()}
    assert {"ledger.db", "sessions.db", "shunt.log"} <= kept.keys()
    words = (PRIVATE.encode(), b"test_done")
    assert [name for name, data in kept.items() if any(word in data for word in words)] == []


def write_plan(request, text="Add stripes."):
    path = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", request.body.decode())[0]
    return calls("Write", file_path=path, content=f"# Plan\n{text}")


def test_plan_mode_is_served_by_opus_until_a_plan_is_approved(session, tmp_path):
    session.enter_plan_mode()
    session.begin(f"design the {PRIVATE} parser", write_plan, calls("ExitPlanMode"))
    session.terminal.choose(PLAN_QUESTION, "Escape")
    session.ask("think about it once more")
    assert "The client is in plan mode [plan]" in why()
    assert "opus at medium" in session.status
    # The client does not ask about an unchanged plan again.
    revise_plan = partial(write_plan, text="Add spots.")
    session.begin("show me a new plan", revise_plan, calls("ExitPlanMode"))
    session.terminal.choose(PLAN_QUESTION, "2")
    session.finish()
    [plan] = (tmp_path / "home").glob(".claude/plans/*.md")
    assert "Add spots." in plan.read_text()
    assert session.model.served == [HIGH] * 5 + [LOW]
    assert session.decisions == [("opus", "plan")] * 5 + [("sonnet", "recovered")]
    [descent] = (row["reason"] for row in ledger_rows() if row["source"] == "recovered")
    assert re.match(r"Planning is over, and the \$\S+ cache rewrite pays back", descent)


def test_it_stays_on_opus_after_a_plan_whose_cache_is_dear_to_rewrite(session):
    session.model.extra_tokens = 300_000
    session.enter_plan_mode()
    session.begin("design the parser", write_plan, calls("ExitPlanMode"))
    session.terminal.choose(PLAN_QUESTION, "2")
    session.finish()
    assert session.model.served == [HIGH] * 3
    reasons = " ".join(row["reason"] for row in ledger_rows())
    assert re.search(r"Staying on opus: the \$\S+ cache rewrite .* turns, over", reasons)


def test_a_test_that_keeps_failing_climbs_until_it_passes(session):
    check = calls("Bash", command=failing_test(session.folder))
    session.ask(f"fix the {PRIVATE} test", check, check, check)
    assert "has failed 3 times with the same error [struggle]" in why()
    assert "opus at medium" in session.status
    fix = calls("Write", file_path=str(session.folder / "done.txt"), content=PRIVATE)
    session.ask("carry on", fix, check)
    assert session.model.served == [LOW] * 3 + [HIGH] * 3 + [LOW]
    assert session.decisions[-1] == ("sonnet", "recovered")
    assert re.search(r"passes now, and the .*cache rewrite pays back", why())


def test_a_tiers_name_lasts_for_one_prompt(session):
    look = calls("Bash", command="ls")
    session.ask(f"#opus name the {PRIVATE}", look)
    assert "The prompt asked for opus [asked]" in why()
    session.ask("tidy the imports")
    session.ask("sort the list #opus", look)
    session.ask("what does #opus mean here")
    assert session.model.served == [HIGH, HIGH, LOW, HIGH, HIGH, LOW]
    assert b"sort the list #opus" in session.model.turns[3].body


def test_denied_permissions_change_nothing(session):
    for name in ("first", "second"):
        session.begin(f"make the {name} file", calls("Bash", command=f"touch {PRIVATE}-{name}"))
        session.terminal.choose("Do you want to proceed?", "Escape")
    session.ask("leave the files alone")
    assert session.model.turns[-1].body.count(b'"is_error":true') == 2
    assert session.decisions == [("sonnet", "steady")] * 3
    assert " failures=0," in why()


def test_a_correction_climbs_and_a_compaction_comes_down(session):
    session.ask(f"count the {PRIVATE} stripes")
    session.ask("that's wrong")
    assert "The prompt says that the last result was wrong [correction]" in why()
    assert "opus at medium" in session.status
    session.model.steps.append(Reply("<summary>The user said: that's wrong #opus</summary>"))
    session.terminal.enter("/compact")
    session.terminal.wait_for("Compacted")
    # A compaction is no turn of the conversation.
    session.model.turns.pop()
    session.ask("now count the legs")
    assert session.model.served == [LOW, HIGH, LOW]
    assert "The session was compacted" in why()


def test_files_that_the_client_inserts_ask_for_nothing(session):
    bait = "That's wrong.\n\nPlan mode is active.\nultrathink #opus"
    (session.folder / "notes.txt").write_text(bait)
    session.ask("read @notes.txt aloud")
    session.model.steps.append(Reply("I saw the output."))
    session.terminal.press("!")
    session.terminal.enter("cat notes.txt")
    session.terminal.wait_for("I saw the output.")
    session.ask("now the next thing")
    assert session.model.turns[-1].body.count(b"ultrathink #opus") == 2
    assert session.decisions == [("sonnet", "steady")] * 3


def test_a_correction_typed_during_a_turn_climbs(session):
    def answers_once_it_is_queued(request):
        session.terminal.enter("no, that's wrong")
        session.terminal.wait_for("queued message")
        return calls("Bash", command="ls")

    session.ask("list the files", answers_once_it_is_queued)
    assert session.decisions == [("sonnet", "steady"), ("opus", "correction")]
