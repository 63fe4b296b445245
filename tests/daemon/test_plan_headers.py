import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunt.upstream.pace import WindowHistory
from shunt.upstream.plan_headers import ReachedLimit, WindowReading, read_plan

NOW, HOUR = 1_800_000_000, 3600
SOON = NOW + HOUR


def unified(**fields):
    prefix = "anthropic-ratelimit-unified-"
    return {prefix + name.replace("_", "-"): str(value) for name, value in fields.items()}


def codex(which, percent, minutes):
    fields = {"used-percent": percent, "window-minutes": minutes, "reset-at": SOON}
    return {f"x-codex-{which}-{name}": str(value) for name, value in fields.items()}


@pytest.mark.parametrize(
    ("status", "fields", "limit"),
    [
        (200, {"status": "allowed", "overage_status": "rejected"}, None),
        (429, {"status": "allowed_warning", "overage_status": "rejected"}, None),
        (429, {"status": "rejected"}, ("5h", SOON, False, False)),
        (200, {"status": "rejected", "overage_status": "allowed"}, ("5h", SOON, False, True)),
        (429, {"status": "rejected", "overage_status": "allowed"}, None),
        (
            429,
            {"status": "rejected", "representative_claim": "seven_day_overage_included"},
            ("7d fable", SOON, True, False),
        ),
        (
            429,
            {"status": "rejected", "representative_claim": "new", "reset": "1e300"},
            ("usage", None, False, False),
        ),
    ],
)
def test_only_a_rejected_status_is_a_limit(status, fields, limit):
    headers = unified(**{"representative_claim": "five_hour", "reset": SOON} | fields)
    assert read_plan(status, headers, b"", NOW).limit == (limit and ReachedLimit(*limit))


def test_fables_window_limits_only_fable():
    headers = {"anthropic-ratelimit-unified-7d_oi-utilization": "1.04"}
    [window] = read_plan(200, headers, b"", NOW).windows
    assert (window.name, window.used, window.only) == ("7d fable", 1.04, "fable")


def test_a_keys_rate_limits_are_no_subscription():
    assert read_plan(429, {"anthropic-ratelimit-tokens-remaining": "0"}, b"{}", NOW) is None


@pytest.mark.parametrize(("minutes", "name"), [(299, "5h"), (10080, "7d"), (90, "90m")])
def test_chatgpts_windows_are_named_by_their_length(minutes, name):
    headers = codex("primary", 12.5, minutes) | codex("secondary", 0, 0)
    assert read_plan(200, headers, b"", NOW).windows == [(name, 0.125, SOON, minutes * 60, None)]


@pytest.mark.parametrize("has_credits", [True, False])
def test_chatgpts_credits_are_overage(has_credits):
    headers = codex("primary", 100, 300) | {"x-codex-credits-has-credits": str(has_credits)}
    limit = read_plan(200, headers, b"", NOW).limit
    assert limit == (("5h", SOON, False, True) if has_credits else None)


NAMES = [*unified(status=0, reset=0), *codex("primary", 0, 0)]
NAMES += [f"anthropic-ratelimit-unified-5h-{field}" for field in ("utilization", "reset")]
VALUES = st.text(max_size=8) | st.floats().map(str) | st.sampled_from(["rejected", str(SOON), "1"])


@given(st.sampled_from([200, 429]), st.dictionaries(st.sampled_from(NAMES), VALUES))
def test_any_header_gives_a_window_that_can_be_shown(status, headers):
    report = read_plan(status, headers, b'{"error": {"type": "usage_limit_reached"}}', NOW)
    for reading in report.windows if report else ():
        if window := WindowHistory(reading, NOW).at(NOW):
            assert window.describe(NOW).startswith("the plan's ")


def outlook(*readings):
    """From pairs of minutes into a five-hour window and use: the minute in which it runs out."""
    history = None
    for minute, used in readings:
        reading, now = WindowReading("5h", used, NOW + 5 * HOUR, 5 * HOUR), NOW + minute * 60
        history = history or WindowHistory(reading, now)
        history.add(reading, now)
    runs_out = history.at(now).runs_out
    return runs_out and round((runs_out - NOW) / 60)


@pytest.mark.parametrize(
    ("readings", "minute"),
    [
        pytest.param([(180, 0.9)], 200, id="one reading gives the average"),
        pytest.param([(280, 0.9)], None, id="an average that lasts"),
        pytest.param([(230, 0.1), (280, 0.9)], 286, id="a late burst"),
        pytest.param([(280, 0.89), (280.1, 0.9)], None, id="one tick is no burst"),
        pytest.param([(100, 0.9), (180, 0.9)], 200, id="a pause is no cure"),
        pytest.param([(m, max(m - 230, 0) * 0.018) for m in range(281)], 286, id="many readings"),
    ],
)
def test_when_a_window_runs_out(readings, minute):
    assert outlook(*readings) == minute
