"""A Messages request body, or a bare list of messages."""

import time
from collections.abc import Iterator

import msgspec
from msgspec import Raw

from shunt.catalog.needs import RequestNeeds
from shunt.replay.history import HistoryNeeds, LoggedContent, LoggedMessage, ReplayHistory
from shunt.replay.lines import UnreadableTranscript
from shunt.replay.recorded import ClientInfo, RecordedTurn
from shunt.routing.turn import Turn
from shunt.wire import jsonio
from shunt.wire.ids import hashed, plain_id
from shunt.wire.jsonio import Fields
from shunt.wire.outline import Block
from shunt.wire.request import Request
from shunt.wire.usage import Usage


def read_request_body(document: bytes, name: str) -> Iterator[RecordedTurn]:
    """It has no timestamps, so every turn happens now and no cache expires between them."""
    request = _request(document)
    model, session, now = plain_id(request.get("model", str) or ""), hashed(name), time.time()
    preamble = RequestNeeds(request.replace(messages=None)).tokens
    for_an_hour = _caches_for_an_hour(request)
    history = ReplayHistory()

    def recorded_turn(reply: LoggedMessage | None) -> RecordedTurn:
        prompt = preamble + history.measure(len(history)).tokens
        output = reply.contents().tokens() if reply else 0
        usage = Usage(prompt, output)
        if for_an_hour:
            usage = Usage(output=output, cache_write_1h=prompt)
        turn = Turn(model, now, history.features(), history, HistoryNeeds(history, prompt), session)
        return RecordedTurn(
            turn,
            usage,
            estimated=True,
            reply=reply.decoded if reply else None,
            client_info=ClientInfo(has_times=False),
        )

    unanswered = False
    messages = zip(request.raw_messages, request.outline, strict=True)
    for number, (raw, outline) in enumerate(messages, 1):
        if outline.role not in ("user", "assistant", "system"):
            raise UnreadableTranscript(
                f"message {number} has no role of user, assistant or system\n"
                "If this is a session log, write it with one JSON object on each line."
            )
        content = jsonio.decode_or(raw, Fields, {}).get("content", Raw(b"[]"))
        message = LoggedMessage(outline.role, [LoggedContent(content, outline.blocks)])
        if message.role == "assistant":
            yield recorded_turn(message)
        if message.role != "system":
            unanswered = message.role == "user"
        history.add(message)
    if unanswered:
        yield recorded_turn(None)


def _request(document: bytes) -> Request:
    is_list = document.lstrip().startswith(b"[")
    try:
        # Remove white space, which would otherwise count as tokens.
        compact = msgspec.json.format(jsonio.decode(document, Raw), indent=-1)
        request = Request({"messages": Raw(compact)} if is_list else jsonio.split_object(compact))
    except jsonio.BadJson as error:
        raise UnreadableTranscript(f"it is not a session log, and {error}") from None
    if request.raw_messages:
        return request
    if is_list:
        raise UnreadableTranscript("it is an empty list")
    keys = ", ".join(key[:20] for key in list(request.fields)[:5]) or "none"
    raise UnreadableTranscript(f'it is a JSON object with no list of "messages" (its keys: {keys})')


def _caches_for_an_hour(request: Request) -> bool:
    marked = [*request.tools, *(request.get("system", list[Block]) or []), *request.blocks]
    markers = [request.get("cache_control"), *(part.cache_control for part in marked)]
    return any(isinstance(marker, dict) and marker.get("ttl") == "1h" for marker in markers)
