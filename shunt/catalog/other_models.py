"""Adapting a Messages request to a server that offers that API for a model other than Claude."""

from shunt.catalog import adapt_request
from shunt.catalog.needs import with_nested
from shunt.wire import edits, jsonio
from shunt.wire.api import MIN_OUTPUT_ROOM, Destination
from shunt.wire.bridge.content import join_text, placeholder, read_block
from shunt.wire.dialect import Dialect
from shunt.wire.json_values import without
from shunt.wire.jsonio import Json
from shunt.wire.request import Request, blocks_of, text_block


def adapt(request: Request, dest: Destination) -> Request:
    dialect = dest.dialect
    request = adapt_request.with_effort_at_the_top(request)
    if not dialect.system_messages:
        request = adapt_request.with_system_messages_as_user(request)
    if dialect.sampling is False:
        request = request.replace(temperature=None, top_p=None, top_k=None)
    if adapt_request.thinking_mode(request) == "between_tools":
        request = adapt_request.without_thinking(request)
    if adapt_request.forces_a_tool(request):
        request = _adapt_forced_tool(request, dialect)
    return _adapt_max_tokens(_without_unsupported_media(request, dialect), dest)


def _adapt_forced_tool(request: Request, dialect: Dialect) -> Request:
    if dialect.forced_tool == "named":
        return request
    if dialect.forced_tool == "without_thinking":
        return adapt_request.with_effort(adapt_request.without_thinking(request), None)
    choice: Json = request.get("tool_choice")
    tools: list[Json] = request.get("tools", list[Json]) or []
    if named := [tool for tool in tools if "name" in choice and tool.get("name") == choice["name"]]:
        request = request.replace(tools=named)
    mode = "any" if dialect.forced_tool == "required" else "auto"
    return request.replace(tool_choice=without(choice, "name") | {"type": mode})


def _adapt_max_tokens(request: Request, dest: Destination) -> Request:
    asked = request.get("max_tokens", int)
    # This API requires a limit, so it cannot be left to the server.
    if not asked or (limit := dest.output_limit(asked) or MIN_OUTPUT_ROOM) >= asked:
        return request
    return adapt_request.with_max_tokens(request, limit)


def _without_unsupported_media(request: Request, dialect: Dialect) -> Request:
    refused = {"image": not dialect.images, "document": dialect.documents is False}
    kinds = [kind for kind, is_refused in refused.items() if is_refused]
    if not kinds:
        return request

    def replaced(block: Json) -> Json:
        if block.get("type") == "tool_result" and isinstance(block.get("content"), list):
            return block | {"content": [replaced(inner) for inner in blocks_of(block["content"])]}
        if block.get("type") not in kinds:
            return block
        # A plain-text document becomes its text. Anything else becomes a placeholder.
        return text_block(join_text(read_block(block, dialect, [])) or placeholder("document"))

    contents = {
        index: [replaced(jsonio.decode_or(b, Json, {})) for b in edits.content_of(request, index)]
        for index, message in enumerate(request.outline)
        if any(block.type in kinds for block in with_nested(message.blocks))
    }
    return edits.with_contents(request, contents)
