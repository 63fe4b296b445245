import time

import pytest

from shunt.config import paths
from tests.support.cli import shunt
from tests.support.ledger import OPUS, SONNET, record, row


def figures(document):
    return document["cost_usd"], document["baseline_usd"], document["saved_usd"]


def words(result):
    return " ".join(result.out.split())


def test_the_saving_is_net_of_judges_and_dropped_turns():
    record(
        row(cost_usd=1.10, baseline_usd=4.00),
        row(target=OPUS, flip=True, cost_usd=2.50, baseline_usd=2.00),
        row(span_type="router.judge", cost_usd=0.05, baseline_usd=0),
        row(span_type="router.discarded", cost_usd=0.35, baseline_usd=0),
    )
    document = shunt("stats", "--json").json
    assert figures(document) == (4.00, 6.00, 2.00)
    assert (document["calls"], document["flips"], document["cache_hit_rate"]) == (4, 1, 0.8)
    assert [(g["key"], g["saved_usd"]) for g in document["groups"]] == [(OPUS, -0.5), (SONNET, 2.5)]
    text = words(shunt("stats"))
    assert "Saved (estimate) $2.00 (33%)" in text
    assert f"{OPUS} 1 1 80% $2.50 -$0.50" in text
    assert "list prices" in text


def test_an_assumed_price_is_marked_unless_the_config_sets_one():
    record(row(target="claude-opus-9"), row(target="claude-opus-4-8"))
    assert "older model's price: claude-opus-9." in words(shunt("stats", "--by", "day"))
    own = '[[models]]\nid = "claude-opus-9"\nprice = { input = 1, output = 2 }'
    paths.default_config().write_text(own)
    assert shunt("stats", "--json").json["assumed_prices"] == []


def test_the_cheap_tier_is_given_only_for_the_calls_that_have_it():
    record(row(cheap_tier_usd=0.25), row(cheap_tier_usd=0.5))
    assert "Cheap tier alone (estimate) $0.75 Capable" in words(shunt("stats"))
    assert shunt("stats", "--json").json["cheap_tier_usd"] == 0.75
    record(row())
    text, document = words(shunt("stats")), shunt("stats", "--json").json
    assert "(estimate) $0.75+?" in text
    assert "The cheap tier's figure leaves out 1 call" in text
    assert (document["cheap_tier_usd"], document["calls_without_cheap_tier"]) == (None, 1)


def test_a_loss_is_called_a_loss():
    record(row(flip=True, cost_usd=5, baseline_usd=4))
    assert "Lost (estimate) $1.00 (25%)" in words(shunt("stats"))


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"cost_usd": None}, (None, 6, None)),
        ({"baseline_usd": None}, (2, None, None)),
        ({"span_type": "router.judge", "cost_usd": None, "baseline_usd": 0}, (None, 3, None)),
        # Not routed, so it changes no saving.
        (
            {"model": SONNET, "source": None, "cost_usd": None, "baseline_usd": None},
            (None, None, 2),
        ),
        # Refused, so free.
        (
            {
                "status": 404,
                "input_tokens": 0,
                "output_tokens": 0,
                "cost_usd": None,
                "baseline_usd": None,
            },
            (1, 3, 2),
        ),
    ],
)
def test_an_unknown_price_is_never_zero(other, expected):
    record(row(), row(**other))
    assert figures(shunt("stats", "--json").json) == expected


def test_the_known_part_of_an_unknown_total_is_given():
    record(row(), row(cost_usd=None))
    text = words(shunt("stats"))
    assert "Spent $1.00+?" in text
    assert "Capable model alone (estimate) $6.00 Saved (estimate) $2.00+?" in text
    assert "No price is known for 1 call; the others cost $1.00" in text


@pytest.mark.parametrize(
    ("since", "calls"),
    [
        ("30m", 1),
        ("2H", 2),
        ("7d", 2),
        ("2w", 3),
        ("all", 3),
        ("2001-01-01", 3),
        ("2999-01-01", 0),
        ("9" * 400 + "d", 3),
    ],
)
def test_since(since, calls):
    record(*(row(time=time.time() - age) for age in (0, 3600, 8 * 86400)))
    assert shunt("stats", "--json", "--since", since).json["calls"] == calls


@pytest.mark.parametrize("wrong", [("--since", "lately"), ("--since", "7"), ("--by", "colour")])
def test_wrong_usage(wrong):
    result = shunt("stats", *wrong)
    assert result.code == 2
    assert wrong[0] in result.err


def test_long_and_odd_ids_stay_whole_and_plain(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    long = "vendor/" + "m" * 65
    record(row(target=long), row(target="[red]\x1b[2J"))
    lines = shunt("stats").out.splitlines()
    assert long in lines
    assert any(line.startswith("[red]?[2J") for line in lines)
    assert max(map(len, lines)) <= 80


def test_no_ledger_is_no_error_and_none_is_made():
    assert "No calls" in shunt("stats").out
    assert figures(shunt("stats", "--json").json) == (0, 0, 0)
    assert not paths.ledger_file().exists()


def test_a_damaged_ledger_is_named():
    paths.ledger_file().write_text("junk" * 1000)
    result = shunt("stats")
    assert result.code == 1
    assert str(paths.ledger_file()) in result.err
