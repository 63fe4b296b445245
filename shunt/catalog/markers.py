"""`cache_control` markers: where a request puts them, and the one that shunt may add."""

from shunt.catalog.cache import BlockPosition
from shunt.catalog.needs import with_nested
from shunt.wire import edits
from shunt.wire.message import THINKING
from shunt.wire.outline import Block
from shunt.wire.request import Request

_MAX_MARKERS = 4


def last_marked(request: Request) -> BlockPosition | None:
    """The end of the prefix that this request writes to the cache."""
    automatic = "cache_control" in request.fields
    for index in reversed(range(len(request.outline))):
        blocks = request.outline[index].blocks
        if automatic:
            return index, max(len(blocks) - 1, 0)
        for position in reversed(range(len(blocks))):
            if blocks[position].cache_control:
                return index, position
    return None


def with_return_marker(request: Request, place: BlockPosition) -> Request:
    """Add a marker at `place`, so that the provider finds the prefix that it cached there."""
    placed = [
        ((index, position), part.cache_control)
        for index, message in enumerate(request.outline)
        for position, block in enumerate(message.blocks)
        for part in with_nested([block])
        if part.cache_control
    ]
    if automatic := request.get("cache_control"):
        placed.append(((len(request.outline), 0), automatic))
    ahead = [*request.tools, *(request.get("system", list[Block]) or [])]
    later = [(at, marker) for at, marker in placed if at >= place]
    if len(placed) + sum(bool(part.cache_control) for part in ahead) >= _MAX_MARKERS:
        return request
    index, position = place
    if not later or later[0][0] == place or index >= len(request.outline):
        return request
    content: list[object] = list(blocks := edits.content_of(request, index))
    outlined = request.outline[index].blocks
    if position >= len(blocks) or (outlined and outlined[position].type in THINKING):
        return request
    # Copy the next marker's TTL: it is the session's, and longer TTLs must precede shorter ones.
    content[position] = {**edits.fields_of(blocks[position]), "cache_control": later[0][1]}
    return edits.with_contents(request, {index: content})
