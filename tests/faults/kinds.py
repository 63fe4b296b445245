"""One config with every kind of turn, and how to ask for each."""

import json

from tests.support.turns import entry, keyed, turn
from tests.support.upstream import Reply

PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
# The ids of the models that speak each API, and of the routers.
NATIVE = {"anthropic": "plain", "chat": "on-chat", "responses": "on-responses"}
ROUTERS = """
[[models]]
id = "staged"
[models.router]
type = "stage_router"
capable_target = "strong"
efficient_target = "plain"

[[models]]
id = "judged"
[models.router]
type = "llm_classifier"
mode = "capability"
classifier_target = "judge"
strong_target = "strong"
weak_target = "plain"
base_threshold = 0.5
{bounds}

[[models]]
id = "held"
[models.router]
type = "advisor"
executor_target = "plain"
advisor_target = "judge"
{bounds}

[[models]]
id = "escalating"
[models.router]
type = "llm_classifier"
mode = "escalation"
classifier_target = "judge"
strong_target = "strong"
weak_target = "plain"
{bounds}
"""
# (the client's API, the id that it asks for)
KINDS = [
    ("anthropic", "plain"),
    ("anthropic", "judged"),
    ("anthropic", "held"),
    ("anthropic", "on-chat"),
    ("anthropic", "on-responses"),
    ("chat", "plain"),
    ("chat", "on-chat"),
    ("responses", "plain"),
    ("responses", "on-responses"),
]


def config(server, judge, head="", bounds="", key=None):
    return "".join(
        [
            head,
            *(keyed(f"{kind}-api", server, kind, key) for kind in PATHS),
            keyed("judges", judge, key=key),
            entry("plain", **{"anthropic-api": "claude-sonnet-5-6"}),
            entry("strong", **{"anthropic-api": "claude-opus-5-6"}),
            entry("on-chat", **{"chat-api": "small"}),
            entry("on-responses", **{"responses-api": "small"}),
            entry("judge", judges="claude-haiku-5-5"),
            ROUTERS.format(bounds=bounds),
        ]
    )


def body_for(api, model, task="Fix the bug", **fields):
    if api == "anthropic":
        return turn(model=model, task=task, **fields)
    history = "input" if api == "responses" else "messages"
    return {"model": model, history: [{"role": "user", "content": task}]} | fields


def ask(daemon, api, model, session="one", **fields):
    body = body_for(api, model, **fields)
    return daemon.post(body, PATHS[api], {"session-id": session}, session=session)


def content_judge(request, remark="fine"):
    """A judge's script that leaves every turn with the cheaper model."""
    if b"p_solve" in request.body:
        return Reply(json.dumps({"crux": remark, "capability_boundary": "supported", "p_solve": 1}))
    if "format" in request.json.get("output_config", {}):
        return Reply(json.dumps({"escalate": False, "reason": remark}))
    return Reply(f"APPROVE {remark}")


def ending(response):
    """`whole`, `error event`, or the status of an error reply."""
    if response.status != 200:
        assert response.error
        return response.status
    if "event-stream" not in response.headers["content-type"]:
        assert response.json
        return "whole"
    last = response.events[-1]
    if last.get("type") in ("error", "response.failed") or last.get("error"):
        return "error event"
    closed = last.get("type") in ("message_stop", "response.completed")
    # A Chat stream is whole once it has its reason, with or without `[DONE]`.
    choices = [choice for event in response.events for choice in event.get("choices", ())]
    assert closed or any(choice["finish_reason"] for choice in choices), response.body[-300:]
    return "whole"
