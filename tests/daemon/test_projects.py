"""Projects and branches, from a turn to the ledger and each report."""

import csv
import io
import shutil

import pytest

from shunt.config.document import built_in_text
from shunt.control import client
from tests.store.test_format_3 import EARLIER
from tests.support.cli import shunt
from tests.support.ledger import record, row
from tests.support.turns import turn

NAMED_BY = ("project", "branch", "session")
TITLE = {"type": "json_schema", "schema": {"properties": {"title": {"type": "string"}}}}


def work(daemon, folder, branch="main", task="Fix it", **identity):
    system = f"You help.\nPrimary working directory: /code/{folder}\nCurrent branch: {branch}\n"
    return daemon.post(turn(system=system, task=task), **{"session": folder} | identity)


def split(by, *options):
    groups = shunt("stats", "--since", "all", "--by", by, "--json", *options).json["groups"]
    return {group["key"]: group["calls"] for group in groups}


def test_stats_splits_by_project_and_branch(serve):
    daemon = serve()
    work(daemon, "payments")
    work(daemon, "payments", "fix", "#opus Fix it")
    work(daemon, "site")
    daemon.post(turn(), session="nowhere")
    daemon.rows(4)
    assert split("project") == {"payments": 2, "site": 1, None: 1}
    assert split("branch") == {"main": 2, "fix": 1, None: 1}
    assert split("branch", "--project", "site") == {"main": 1}
    assert split("tier", "--project", "payments") == {"sonnet": 1, "opus": 1}
    assert sum(split("day", "--project", "payments").values()) == 2
    assert split("upstream") == {"anthropic": 4}
    assert "stats --by project" in shunt("stats", "--project", "sight").out


def test_calls_that_name_no_folder_belong_to_their_sessions_project(serve, anthropic):
    anthropic.strict = False
    daemon, title = serve(), turn(tools=[], output_config={"format": TITLE})
    daemon.post(title, session="site")
    daemon.rows(1)
    work(daemon, "site")
    daemon.post(turn(), session="site", agent="helper")
    daemon.stop()
    assert (split("project"), split("branch")) == ({"site": 3}, {"main": 3})
    assert [one["project"] for one in daemon.rows(3)] == ["site"] * 3


def test_recording_can_be_turned_off_for_a_running_session(serve, home):
    daemon = serve(built_in_text())
    work(daemon, "before", session="s")
    daemon.reload(f"{built_in_text()}\n[ledger]\nrecord_projects = false\n")
    work(daemon, "zebra", "stripes", session="s")
    daemon.stop()
    assert [one["project"] for one in daemon.rows(2)] == ["before", None]
    stored = b"".join(file.read_bytes() for file in home.iterdir() if file.is_file())
    assert b"zebra" not in stored
    assert b"stripes" not in stored


def test_why_takes_this_folders_latest_session(serve, tmp_path, monkeypatch):
    (tmp_path / "payments" / ".git").mkdir(parents=True)
    (tmp_path / "payments" / "api").mkdir()
    daemon = serve()
    work(daemon, "payments")
    work(daemon, "site")
    daemon.rows(2)
    for folder, project in (("payments", "payments"), ("payments/api", "payments"), (".", "site")):
        monkeypatch.chdir(tmp_path / folder)
        assert f"{project} (main), started " in shunt("why").out


@pytest.mark.parametrize("name", ["a\x1b[2J\x9b\u202eb", "[red]<b>x", "=1+cmd|' C'!A0", "'; --"])
def test_a_name_stays_text_in_every_report(serve, name):
    daemon = serve()
    work(daemon, name, name, session="s")
    [stored] = daemon.rows(1)
    assert client.call("status")["sessions"][0]["project"] == stored["project"]
    assert stored["project"] == name or not name.isprintable()
    assert split("branch", "--project", stored["project"]) == {stored["branch"]: 1}
    reports = [["status"], ["top"], ["why"], *(["stats", "--by", by] for by in NAMED_BY)]
    for command in reports:
        shown = shunt(*command).out
        assert stored["project"] in shown
        assert shown.replace("\n", "").isprintable()
    [line] = csv.DictReader(io.StringIO(shunt("export", "--format", "csv").out))
    assert not any(line[column].startswith("=") for column in ("project", "branch"))


@pytest.mark.parametrize("migrated", [False, True])
def test_an_earlier_ledger_has_every_grouping(home, migrated):
    shutil.copy(EARLIER / "ledger.db", home)
    calls = sum(split("model").values())
    if migrated:
        record(row(project="new", tier_name="sonnet", billing="key"))
    new = {"new": 1} if migrated else {}
    assert split("project") == {None: calls} | new
    assert split("upstream") == {"anthropic": calls + migrated}
    assert split("billing") == {None: calls} | ({"key": 1} if migrated else {})
    assert split("tier") == {"efficient": 3, "capable": 1} | ({"sonnet": 1} if migrated else {})
