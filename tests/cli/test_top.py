import pytest

from shunt.cli.monitor import top_screen
from shunt.control import client
from tests.support.cli import shunt

NOW = 1_800_000_000
SESSION = {
    "session": "9f2c41d07be3",
    "agent": None,
    "model": "claude-auto",
    "target": "claude-opus-5-6",
    "tier": "capable",
    "source": "dimensions",
    "reason": "Grep failed, and nothing was edited. " * 4,
    "turns": 120,
    "tiers": "e" * 56 + "oecc",
    "last_turn": NOW - 12,
    "cache_expires": NOW + 250,
    "cost_usd": 1.5,
    "saved_usd": -0.25,
}
HEADERS = {
    "anthropic-ratelimit-unified-5h-utilization": "0.9",
    "anthropic-ratelimit-unified-5h-reset": str(NOW + 7300),
    "anthropic-ratelimit-unified-5h-status": "allowed_warning",
}
STATUS = {
    "version": "1.0",
    "url": "http://127.0.0.1:3001",
    "uptime_seconds": 90,
    "reload_error": None,
    "ledger_error": None,
    "budget_warning": None,
    "forced": {"all": None, "sessions": {}},
    "sessions": [SESSION],
    "quota": {"anthropic": {"time": NOW - 12, "headers": HEADERS}},
}


@pytest.mark.parametrize("width", [80, 140])
def test_a_session_and_the_quota_fit(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    lines = top_screen(STATUS, NOW)
    assert max(map(len, lines)) <= width
    text = " ".join(" ".join(lines).split())
    assert "▂·▂██ 120 turns, last 12s ago, cache warm 4m, spent $1.50, est. lost $0.25" in text
    assert "subscription 5h [========= ] 90% used resets in 2h, warning" in text


def test_unknown_prices_and_a_cold_cache():
    session = SESSION | {"cost_usd": None, "saved_usd": None, "cache_expires": NOW - 1}
    text = " ".join(top_screen(STATUS | {"sessions": [session]}, NOW))
    assert "cache cold, spent unknown, saving unknown" in text


def test_a_short_screen_drops_old_sessions_and_keeps_the_quota():
    lines = top_screen(STATUS | {"sessions": [SESSION] * 30}, NOW, height=24)
    assert len(lines) <= 24
    shown = sum(line.startswith(SESSION["session"]) for line in lines)
    assert f"... and {30 - shown} more" in lines
    assert "Quota of anthropic, 12s ago" in lines


def test_into_a_pipe_it_prints_once_with_its_warnings(monkeypatch):
    trouble = {"ledger_error": "disk full", "forced": {"all": "x\x1b[2J", "sessions": {}}}
    monkeypatch.setattr(client, "call", lambda action: STATUS | trouble)
    result = shunt("top")
    assert result.code == 0
    assert "! Ledger: disk full\n! Forced: x?[2J, for all sessions\n" in result.out


def test_without_a_daemon():
    assert shunt("top").code == 3


def test_a_session_without_a_reason_shows_only_its_source():
    assert "  [dimensions]" in top_screen(STATUS | {"sessions": [SESSION | {"reason": ""}]}, NOW)
