import os
import time

import pytest

from shunt.config import paths
from shunt.control import client
from tests.support.cli import installed, shunt
from tests.support.ledger import OPUS, SONNET, record, row

PIPED = '{"session_id": "s1", "model": {"id": "claude-auto"}}'


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "84")


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    """What a running daemon reports of the session's plan."""
    reported = []
    monkeypatch.setattr(client, "call", lambda *_: {"windows": reported})
    return reported


@pytest.mark.parametrize("width", range(50, 171, 10))
@pytest.mark.parametrize("money", ["est. saved $2.00", "overflow: paid $1.00"])
def test_the_tier_the_quota_and_the_money_outlast_the_rest(monkeypatch, windows, width, money):
    monkeypatch.setenv("COLUMNS", str(width))
    now = time.time()
    windows.append({"name": "5h", "used": 0.92, "resets": now + 7200, "runs_out": now + 900})
    windows.append({"name": "7d", "used": 0.4, "resets": now + 300_000, "of_a_newer_daemon": 1})
    paid = {"billing": "key", "off_plan": "the limit is reached"} if "paid" in money else {}
    record(row(tier_name="sonnet", cheap_tier_usd=0.5, **paid))
    line = shunt("statusline", stdin=PIPED).out.rstrip("\n")
    assert len(line) <= width - 4
    assert all(part in line for part in ("sonnet", "5h 92%", money, "$1.00"))
    assert width < 170 or ("Nothing is wrong" in line and line.count("resets") == 2)


@pytest.mark.parametrize("rows", [[], [row()]])
def test_it_says_when_the_daemon_is_down(rows):
    record(*rows)
    assert "daemon down" in installed("statusline", input=PIPED).out


def test_a_remote_daemon_is_not_called_down(monkeypatch, dead_url):
    monkeypatch.setenv("SHUNT_URL", dead_url)
    assert "down" not in installed("statusline", input=PIPED).out


def test_it_shows_the_main_agent_and_the_whole_sessions_saving():
    record(
        row(target=OPUS, reason="Grep failed", effort="xhigh"),
        row(agent="child", kind="subagent"),
        row(span_type="router.auxiliary_inference", kind="title_gen"),
        row(session="another"),
    )
    expected = f"{OPUS} at xhigh | Grep failed | cost $3.00, est. saved $6.00\n"
    assert shunt("statusline", stdin=PIPED).out == expected


@pytest.mark.parametrize(
    ("cost", "ending"), [(4, "cost $4.00, est. lost $1.00"), (None, "cost unknown, saving unknown")]
)
def test_a_long_reason_gives_way(cost, ending):
    record(row(reason="so\x1b[2J\n" * 50, cost_usd=cost))
    (line,) = shunt("statusline", stdin=PIPED).out.splitlines()
    assert line.startswith(f"{SONNET} | so?[2J?")
    assert line.endswith(f"... | {ending}")
    assert len(line) <= 80


@pytest.mark.parametrize(
    ("cost", "cheap_tier", "ending"),
    [
        (1, 0.5, "est. saved $2.00 (cheap tier: $2.50)"),
        (4, 0.5, "est. lost $1.00 (cheap tier: saved $2.50)"),
        (1, 3.5, "est. saved $2.00 (cheap tier: lost $0.50)"),
        (3, 3, "est. saved $0.00"),
    ],
)
def test_what_the_cheap_tier_would_save_is_beside_the_estimate(
    monkeypatch, cost, cheap_tier, ending
):
    monkeypatch.setenv("COLUMNS", "120")
    record(row(cost_usd=cost, cheap_tier_usd=cheap_tier))
    assert shunt("statusline", stdin=PIPED).out.endswith(f" | cost ${cost}.00, {ending}\n")


def test_the_cheap_tiers_label_gives_way_before_the_reason(monkeypatch):
    monkeypatch.setenv("COLUMNS", "98")
    record(row(reason="The same tests failed again", cheap_tier_usd=0.5))
    assert shunt("statusline", stdin=PIPED).out.endswith(", est. saved $2.00 (cheap $2.50)\n")


def test_a_new_session_does_not_borrow_anothers_line():
    record(row(session="another"))
    assert shunt("statusline", stdin=PIPED).out == "shunt: no turns yet\n"


@pytest.mark.parametrize("piped", [b"", b"\xff{", b"[]", b'{"session_id": 3}', b"[" * 5000])
def test_without_a_session_id_it_takes_the_latest(piped):
    record(row())
    result = shunt("statusline", stdin=piped)
    assert (result.code, result.err) == (0, "")
    assert result.out.startswith(SONNET)


def test_a_damaged_ledger_gives_one_quiet_line():
    paths.ledger_file().write_text("junk" * 1000)
    assert shunt("statusline", stdin=PIPED) == (0, "shunt: the ledger cannot be read\n", "")


def test_it_loads_nothing_heavy():
    record(row())
    result = installed("statusline", input=PIPED, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert "sqlite3" in loaded
    assert not loaded & {"trio", "pydantic", "rich", "msgspec"}
