"""Changes to a request's prompt that leave every other value's bytes alone."""

from collections.abc import Mapping, Sequence

from msgspec import Raw

from shunt.wire import jsonio
from shunt.wire.jsonio import Fields, Json
from shunt.wire.request import Request, raw_blocks, text_block

_ATTRIBUTION = b'"x-anthropic-billing-header:'


def fields_of(value: Raw) -> Fields:
    fields: Fields = jsonio.decode_or(value, Fields, {})
    return fields


def content_of(request: Request, index: int) -> list[Raw]:
    return raw_blocks(fields_of(request.raw_messages[index]).get("content"))


def with_contents(request: Request, contents: Mapping[int, Sequence[object]]) -> Request:
    """The request with new blocks for the messages at these indexes."""
    raw = request.raw_messages
    return request.spliced({i: [{**fields_of(raw[i]), "content": c}] for i, c in contents.items()})


def with_messages(request: Request, appended: Sequence[Json]) -> Request:
    return request.spliced({len(request.outline): appended}) if appended else request


def with_closing_text(request: Request, text: str) -> Request:
    """The request with `text` after everything else in its messages."""
    last = len(request.outline) - 1
    if last < 0 or request.outline[last].role == "assistant":
        return with_messages(request, [{"role": "user", "content": [text_block(text)]}])
    return with_contents(request, {last: [*content_of(request, last), text_block(text)]})


def with_system_text(request: Request, text: str) -> Request:
    return request.replace(system=[*raw_blocks(request.fields.get("system")), text_block(text)])


def without_attribution(request: Request) -> Request:
    """Remove Claude Code's billing line, which is for Anthropic and breaks others' caches."""
    system = raw_blocks(request.fields.get("system"))
    first = fields_of(system[0]) if system else {}
    if not bytes(first.get("text", b"")).startswith(_ATTRIBUTION):
        return request
    # A client may put its prompt in the same block.
    prompt = jsonio.decode_or(first["text"], str, "").partition("\n")[2].lstrip()
    kept = [{**first, "text": prompt}] if prompt else []
    return request.replace(system=[*kept, *system[1:]] or None)
