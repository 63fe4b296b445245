"""Finding the other models that a request asks the provider to run, besides its `model`."""

from collections.abc import Iterator

from shunt.wire import jsonio
from shunt.wire.json_values import object_at, objects_in
from shunt.wire.jsonio import Fields

# The client runs these, and a `model` in their schemas or examples is only an argument.
_CLIENT_TOOLS = (None, "custom", "function", "namespace", "tool_search")
# Anthropic's server-side fallbacks, and OpenRouter's plugins.
_SETTINGS = ("fallbacks", "plugins")


def named_models(fields: Fields) -> list[str]:
    """`fields` is the client's own request, in any of the three APIs. Raises `BadJson`."""

    def decoded(name: str) -> object:
        return jsonio.decode(fields[name]) if name in fields else None

    tools = objects_in(decoded("tools"))
    for item in (*objects_in(decoded("messages")), *objects_in(decoded("input"))):
        # A Responses item and a `system` message can both add tools in mid-conversation.
        tools += objects_in(item.get("tools"))
        if item.get("role") == "system":
            blocks = objects_in(item.get("content"))
            tools += [object_at(object_at(block, "tool"), "definition") for block in blocks]
    remote = [tool for tool in tools if tool.get("type") not in _CLIENT_TOOLS]
    # OpenRouter takes a list of fallbacks under this name.
    found = _models_in([remote, *map(decoded, _SETTINGS), {"models": decoded("models")}])
    return list(dict.fromkeys(found))


def _models_in(value: object) -> Iterator[str]:
    unread = [value]
    while unread:
        match unread.pop():
            case list(items):
                unread += items
            case dict(inner):
                listed = inner.get("models")
                names = [inner.get("model"), *(listed if isinstance(listed, list) else ())]
                yield from (name for name in names if isinstance(name, str))
                unread += inner.values()
