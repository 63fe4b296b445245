"""A member's installed commands and browser, over TLS through real nginx to two daemons."""

import json
import os
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import trustme
from playwright.sync_api import expect

from shunt.wire.ids import hashed
from tests.support.cli import PROGRAM, installed
from tests.support.clients import claude_environment, run_client
from tests.support.daemon import eventually
from tests.support.experiments import experiment
from tests.support.members import Member
from tests.support.nginx import example_nginx
from tests.support.process import Process
from tests.support.turns import OPUS, SONNET, STAGE, turn
from tools.chromium import chromium, find_chromium

pytestmark = pytest.mark.real

PAGES = ("Overview", "Projects", "Sessions", "Evidence", "Routing")


@pytest.fixture
def team(anthropic, postgres_url, home, tmp_path):
    config = f'[server.auth]\n[store]\nurl = "{postgres_url}"\n{STAGE}{experiment(share=0.001)}'
    (home / "config.toml").write_text(config)
    ann, bob, admin = Member("ann"), Member("bob"), Member("root", "--admin")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with ExitStack() as stack:
        daemons = [stack.enter_context(Process(config, tmp_path / name)) for name in "ab"]
        port = stack.enter_context(example_nginx([d.port for d in daemons], tmp_path, authority))

        def variables(member):
            return {
                "SHUNT_URL": f"https://127.0.0.1:{port}",
                "SHUNT_TOKEN": member.token,
                "SHUNT_HOME": str(tmp_path / "laptop"),
                "SSL_CERT_FILE": str(tmp_path / "ca.pem"),
                "no_proxy": "127.0.0.1",
            }

        def run(member, *arguments, **more):
            environment = os.environ | variables(member) | more
            return installed(*arguments, input='{"session_id": "anns"}', env=environment)

        ann.daemon, bob.daemon = daemons
        assert ann.turn(turn(*["Bash!"] * 4), session="anns").route[0] == OPUS
        bob.turn(turn(), session="bobs")
        eventually(lambda: run(admin, "stats", "--json").json["calls"] == 2, 60)
        yield SimpleNamespace(
            ann=ann, bob=bob, admin=admin, daemons=daemons, run=run, variables=variables
        )
    assert not any("internal error" in daemon.log for daemon in daemons)


def test_a_members_commands(team, tmp_path):
    ann, run = team.ann, team.run
    # Twice each, since nginx sends requests with no session to the daemons in turn.
    for words, shown in 2 * [
        ("why", hashed("anns")),
        ("status", hashed("anns")),
        ("top", hashed("anns")),
        ("stats --by session", hashed("anns")),
        ("export --format csv", hashed("anns")),
        ("statusline", OPUS),
        ("compare", "Experiment trial"),
        ("doctor", "the certificate is trusted"),
        (f"force sonnet --session {hashed('anns')[:4]}", SONNET),
    ]:
        result = run(ann, *words.split())
        assert (result.code, result.err, shown in result.out) == (0, "", True), result
        assert hashed("bobs") not in result.out
    for ann.daemon in team.daemons:
        eventually(lambda: ann.turn(turn(), session="anns").route == (SONNET, "forced"))
    assert run(ann, "force", "opus", "--session", "bobs").code == 1
    assert hashed("bobs") in run(team.admin, "status").out
    assert "not trusted" in run(ann, "doctor", SSL_CERT_FILE="").out
    assert not (tmp_path / "laptop").exists()


def test_an_outage_tells_a_member_nothing_of_the_database(team, postgres):
    with postgres.stopped():
        eventually(lambda: "cannot be reached" in team.run(team.ann, "status").out, 60)
        for words in ("status --json", "doctor", "stats", "statusline", "force opus"):
            _, *said = team.run(team.ann, *words.split())
            assert ("store" in str(said), str(postgres.port) in str(said)) == (True, False), said
        assert "PostgreSQL" in team.run(team.admin, "force", "opus").err


def test_the_owners_commands_read_the_shared_store(team):
    owner = os.environ | {"SHUNT_HOME": str(team.daemons[1].home)}
    assert installed("stats", "--json", env=owner).json["calls"] == 2
    assert hashed("anns") in installed("why", "--session", "anns", env=owner).out
    traced = owner | {"PYTHONPROFILEIMPORTTIME": "1"}
    line = installed("statusline", input='{"session_id": "anns"}', env=traced)
    assert (line.out.startswith(OPUS), "psycopg" in line.err) == (True, False)


def test_claude_code_gets_a_status_line_that_asks_the_team(team, tmp_path):
    environment = claude_environment(tmp_path / "claude-home") | team.variables(team.bob)
    environment["NODE_EXTRA_CA_CERTS"] = environment["SSL_CERT_FILE"]
    done = run_client([PROGRAM, "claude", "-p", "Hello"], tmp_path, environment)
    assert done.stdout.strip() == "ok", done.stderr
    eventually(lambda: len(team.run(team.bob, "status", "--json").json["sessions"]) == 2)

    (echo := tmp_path / "claude").write_text(f"#!{sys.executable}\nimport sys; print(sys.argv[2])")
    echo.chmod(0o755)
    settings = json.loads(team.run(team.ann, "claude", PATH=str(tmp_path)).out)
    command = ["/bin/sh", "-c", settings["statusLine"]["command"]]
    assert run_client(command, tmp_path, team.variables(team.ann)).stdout.startswith(OPUS)


@pytest.mark.skipif(not find_chromium(), reason="needs Chromium")
def test_a_members_dashboard(team):
    address = team.run(team.ann, "ui", BROWSER="true").out.strip()
    with chromium(find_chromium()) as browser:
        # Chromium takes no authority from a file. The commands have checked the certificate.
        page, thief = (browser.new_page(ignore_https_errors=True) for _ in range(2))
        page.set_default_timeout(60_000)
        page.goto(address)
        assert [thief.goto(address).status for _ in range(4)] == [401] * 4
        [cookie] = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
        for name in PAGES * 2:
            page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
            expect(page.get_by_role("heading", level=1)).to_contain_text(name, timeout=60_000)
            assert hashed("bobs") not in page.content()
        page.goto(address.replace("/ui?", "/ui/sessions?").partition("?")[0])
        team.ann.turn(turn(), session="later")
        page.locator(f"a[href$='{hashed('later')}']").click()
        expect(page.get_by_role("main")).to_contain_text(SONNET, timeout=60_000)

        # A daemon that has never seen the key, and has a secret of its own.
        config = (team.daemons[0].home / "config.toml").read_text()
        with Process(config, team.daemons[0].home.with_name("c")) as new:
            assert new.get("/ui", {"cookie": f"{cookie['name']}={cookie['value']}"}).status == 200

        assert installed("token", "revoke", "ann").code == 0
        expect(page.get_by_role("alert")).to_contain_text("shunt ui", timeout=60_000)
    eventually(lambda: "needs a valid token" in team.run(team.ann, "stats").err)
