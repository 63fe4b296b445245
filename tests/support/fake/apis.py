"""Picks the rules and the reply format that go with a request's path."""

from tests.support.fake import (
    chat_replies,
    chat_rules,
    messages_replies,
    messages_rules,
    responses_replies,
    responses_rules,
)
from tests.support.fake.exchange import Raw, Refusal, Reply, Request, require

_RULES = {"chat": chat_rules, "responses": responses_rules}
_REPLIES = {"chat": chat_replies, "responses": responses_replies}


def check(request: Request) -> None:
    """Raise Refusal if the real API would not serve this request."""
    require(request.json, "The request body is not a JSON object")
    require(request.model, "model: Field required")
    try:
        _RULES.get(request.api, messages_rules).check(request)
    except (KeyError, TypeError, AttributeError) as error:
        # The rules read the body as its schema describes it.
        raise Refusal(f"A field is missing or has the wrong type: {error!r}") from error


def error(request: Request, status: int, message: str) -> Raw:
    """An error in the shape of the request's API."""
    return Raw(status, _REPLIES.get(request.api, messages_replies).error(status, message))


def whole(request: Request, reply: Reply) -> Raw:
    """The reply as one JSON document."""
    if request.api is None:
        return error(request, 404, f"No route for {request.method} {request.path}")
    if request.api == "count_tokens":
        return Raw(200, {"input_tokens": reply.usage.prompt}, reply.headers)
    body = _REPLIES.get(request.api, messages_replies).whole(request, reply)
    return Raw(200, body, reply.headers)


def frames(request: Request, reply: Reply) -> list[bytes]:
    """The reply as server-sent events, one frame each."""
    return _REPLIES.get(request.api, messages_replies).frames(request, reply)
