"""Adapting a Chat or Responses request, translated or relayed, to what its server accepts."""

from collections.abc import Callable
from typing import NamedTuple, get_args

from msgspec import Raw

from shunt.wire import jsonio
from shunt.wire.api import Destination
from shunt.wire.bridge.content import NO_VISION, image_url_of, placeholder
from shunt.wire.bridge.function_tools import flattened
from shunt.wire.dialect import Dialect, Effort
from shunt.wire.json_values import objects_in, string_at
from shunt.wire.jsonio import Fields, Json
from shunt.wire.request import Request

_SCALE: tuple[str, ...] = get_args(Effort)
# Every server that takes an effort takes these.
_USUAL_EFFORTS = ("low", "medium", "high")
_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
_IMAGES, _FILES = ("image_url", "input_image"), ("file", "input_file")


class ReasoningSetting(NamedTuple):
    """The effort to send, if any, and whether to add `thinking: disabled`."""

    effort: str | None
    switched_off: bool = False


def adapt_fields(body: Request, dest: Destination, *, translated: bool) -> Request:
    """Remove the optional fields that the server refuses or, if `translated`, might refuse."""
    dialect = dest.dialect
    accepted = dict.fromkeys(_SAMPLING, dialect.sampling) | {
        "prompt_cache_key": dialect.prompt_cache_key,
        "service_tier": dialect.service_tier,
        "parallel_tool_calls": dialect.parallel_tool_calls,
        "stream_options": dialect.stream_options,
        "stop": dialect.stop,
    }
    refused = (False, None) if translated else (False,)
    body = body.replace(**{name: None for name, flag in accepted.items() if flag in refused})
    return body.replace(service_tier=dest.service_tier) if dest.service_tier else body


def adapt_tool_choice(body: Request, dialect: Dialect) -> Request:
    """If the server cannot force a tool by name, offer it only that tool."""
    if dialect.forced_tool not in ("required", "auto") or not _forces_a_tool(body):
        return body
    if name := string_at(flattened(body.get("tool_choice", Json) or {}), "name"):
        tools = objects_in(body.get("tools"))
        body = body.replace(tools=[t for t in tools if flattened(t).get("name") == name] or tools)
    return body.replace(tool_choice=dialect.forced_tool)


def choose_reasoning(
    body: Request, asked: str | None, dest: Destination, *, translated: bool
) -> ReasoningSetting:
    dialect = dest.dialect
    must_not_think = dialect.forced_tool == "without_thinking" and _forces_a_tool(body)
    if must_not_think or (dest.effort or asked) == "none":
        if dialect.thinking_switch == "thinking":
            return ReasoningSetting(None, switched_off=True)
        if dialect.thinking_switch == "effort":
            return ReasoningSetting("none")
    if dialect.effort_with_tools != "any" and body.get("tools", list[Fields]):
        return ReasoningSetting("none" if dialect.effort_with_tools == "none" else None)
    return ReasoningSetting(dest.effort or _accepted_effort(asked, dialect, translated))


def _accepted_effort(asked: str | None, dialect: Dialect, translated: bool) -> str | None:
    if dialect.reasoning is False or (translated and not dialect.reasoning):
        return None
    efforts = dialect.efforts or (_USUAL_EFFORTS if translated else ())
    if not efforts or asked not in _SCALE:
        return asked
    rank = _SCALE.index(asked)
    # The nearest effort. A tie goes to the higher one.
    return min(efforts, key=lambda e: (abs(_SCALE.index(e) - rank), -_SCALE.index(e)))


def _forces_a_tool(body: Request) -> bool:
    choice = body.get("tool_choice")
    return choice == "required" or (isinstance(choice, dict) and "name" in flattened(choice))


def edit_items(
    items: list[Raw], dest: Destination, edit: Callable[[Json], Json | None]
) -> list[Raw | Json]:
    """Apply `edit`, which returns None to drop an item. An unchanged item keeps its bytes."""
    edited: list[Raw | Json] = []
    for original in items:
        item = jsonio.decode_or(original, Json, {})
        changed = edit(_without_unsupported_media(item, dest.dialect))
        if changed is not None:
            edited.append(original if changed == item else changed)
    return edited


def with_renamed_id(item: Json, field: str, rename: Callable[[str], str]) -> Json:
    given = item.get(field)
    return item | {field: rename(given)} if isinstance(given, str) else item


def _without_unsupported_media(item: Json, dialect: Dialect) -> Json:
    if dialect.images and dialect.image_urls and dialect.documents is not False:
        return item
    lists = (name for name in ("content", "output") if isinstance(item.get(name), list))
    return item | {name: [_supported_part(part, dialect) for part in item[name]] for name in lists}


def _supported_part(part: object, dialect: Dialect) -> object:
    if not isinstance(part, dict):
        return part
    kind = string_at(part, "type")
    if kind in _IMAGES and not dialect.images:
        text = NO_VISION
    elif kind in _IMAGES and not dialect.image_urls and image_url_of(part).startswith("http"):
        text = placeholder("image")
    elif kind in _FILES and dialect.documents is False:
        text = placeholder("document")
    else:
        return part
    return {"type": "input_text" if kind.startswith("input_") else "text", "text": text}
