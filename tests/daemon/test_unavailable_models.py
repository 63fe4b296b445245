"""A tier whose model the upstream does not have, or denies to the account."""

import pytest

from tests.support.cli import shunt
from tests.support.histories import PLAN_MODE, READ, history
from tests.support.turns import HAIKU, OPUS, SONNET, STAGE, turn
from tests.support.upstream import Raw, Reply, error, in_order

NO_RETENTION = (
    "In order to access this model, your organization or workspace must have data retention "
    "enabled."
)
DENIALS = [
    (404, f"model: {OPUS}"),
    (400, NO_RETENTION),
    (403, f"Project `proj_1` does not have access to model `{OPUS}`"),
]


def deny_models(upstream, models, status, message):
    upstream.script = lambda request: (
        error(request, status, message) if request.model in models else Reply("ok")
    )


def send_plan_turn(daemon, *steps, **options):
    body = turn(messages=history("Plan it", PLAN_MODE, *steps))
    return daemon.post(body, session="s", **options)


def get_models(upstream):
    return [request.model for request in upstream.requests]


@pytest.mark.parametrize(("status", "message"), DENIALS)
def test_another_tier_serves_and_the_denied_model_is_tried_once(serve, anthropic, status, message):
    deny_models(anthropic, [OPUS], status, message)
    daemon = serve()
    routes = [send_plan_turn(daemon, *[READ] * count).route for count in range(3)]
    assert routes == [(SONNET, "fallback")] * 3
    assert get_models(anthropic) == [OPUS, SONNET, SONNET, SONNET]
    daemon.rows(4)
    assert f"{OPUS} is not available to this account [fallback]" in shunt("why").out


def test_each_denied_tier_is_skipped(serve, anthropic):
    deny_models(anthropic, [OPUS, SONNET], 400, NO_RETENTION)
    assert send_plan_turn(serve()).route == (HAIKU, "fallback")


def test_the_error_is_relayed_if_all_tiers_are_denied(serve, anthropic):
    deny_models(anthropic, [OPUS, SONNET, HAIKU], 400, NO_RETENTION)
    daemon = serve()
    assert [send_plan_turn(daemon).error for _ in range(2)] == [NO_RETENTION] * 2


def test_a_denial_applies_to_one_account(serve, anthropic):
    deny_models(anthropic, [OPUS], 404, f"model: {OPUS}")
    daemon = serve()
    send_plan_turn(daemon)
    deny_models(anthropic, [], 404, "")
    assert send_plan_turn(daemon, headers={"x-api-key": "other-key"}).route == (OPUS, "plan")


@pytest.mark.parametrize(("setting", "expected"), [("", 200), ("fallback = false\n", 404)])
def test_only_an_explicit_fallback_setting_prevents_it(serve, anthropic, setting, expected):
    deny_models(anthropic, [OPUS], 404, f"model: {OPUS}")
    assert serve(STAGE + setting).post(turn("Bash!", "Bash!"), session="s").status == expected


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (404, "File not found: file_01"),
        (404, "tools.3.model: claude-typo"),
        (400, "messages.0: invalid role"),
    ],
)
def test_an_error_about_the_request_is_relayed(serve, anthropic, status, message):
    deny_models(anthropic, [OPUS], status, message)
    assert send_plan_turn(serve()).status == status
    assert get_models(anthropic) == [OPUS]


def test_a_proxys_404_page_does_not_mark_the_model(serve, anthropic):
    anthropic.script = in_order(Raw(404, "<html>404 Not Found</html>"), Reply("ok"))
    daemon = serve()
    assert [send_plan_turn(daemon).status for _ in range(2)] == [404, 200]
    assert get_models(anthropic) == [OPUS, OPUS]
