import pytest

from shunt.upstream.rate_limits import RateLimit, read_rate_limits

NOW = 1_767_225_600  # 2026-01-01T00:00:00Z


@pytest.mark.parametrize(
    ("prefix", "fields", "expected"),
    [
        (
            "anthropic-ratelimit-input-tokens-",
            {"limit": "100", "remaining": "25", "reset": "2026-01-01T00:01:00Z"},
            RateLimit("input tokens", 0.75, 25, NOW + 60, None),
        ),
        (
            "anthropic-ratelimit-unified-",
            {
                "5h-utilization": "0.92",
                "5h-reset": str(NOW + 7200),
                "5h-status": "allowed_warning",
                "status": "allowed",
                "representative-claim": "five_hour",
            },
            RateLimit("subscription 5h", 0.92, None, NOW + 7200, "allowed_warning"),
        ),
        (
            "x-ratelimit-",
            {"limit-tokens": "8", "remaining-tokens": "4", "reset-tokens": "6m1s500ms"},
            RateLimit("tokens", 0.5, 4, NOW + 361.5, None),
        ),
        (
            "x-ratelimit-",
            {"limit": "0", "remaining": "0", "reset": f"{NOW + 5}000"},
            RateLimit("requests", None, 0, NOW + 5, None),
        ),
        (
            "x-ratelimit-",
            {"limit": "nan", "remaining": "3", "reset": "soon"},
            RateLimit("requests", None, 3, None, None),
        ),
    ],
)
def test_each_providers_headers(prefix, fields, expected):
    assert read_rate_limits({prefix + name: value for name, value in fields.items()}, NOW) == [
        expected
    ]
