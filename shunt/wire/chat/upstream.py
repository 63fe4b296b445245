"""Writing a request for a Chat Completions server, and adapting it to what that server accepts."""

from collections.abc import Iterable, Sequence

from msgspec import Raw

from shunt.wire import jsonio
from shunt.wire.api import Destination, Outbound
from shunt.wire.bridge.adapt_request import adapt_fields, adapt_tool_choice, choose_reasoning
from shunt.wire.bridge.content import Attachment, CacheMarker, ContentPart, join_text
from shunt.wire.bridge.text_filters import THINK_CLOSE, THINK_OPEN
from shunt.wire.bridge.upstream import CallStep, HistoryEntry, OpenAiPrompt, ThinkingStep
from shunt.wire.chat.reader import REASONING_FIELDS, ChatReader
from shunt.wire.json_values import json_text, object_at, objects_in, present, without
from shunt.wire.jsonio import Json
from shunt.wire.reasoning_state import unpack_state
from shunt.wire.request import Request, blocks_of, text_block

_MAX_STOP_SEQUENCES = 4
_ATTACHED = "[The attachments of this result follow in the next user message.]"
# Google's documented value for a call that Gemini did not make.
_NOT_BY_GEMINI = {"google": {"thought_signature": "skip_thought_signature_validator"}}
LIMIT_FIELDS = ("max_completion_tokens", "max_tokens")


def write_request(request: Request, dest: Destination) -> Outbound:
    prompt = OpenAiPrompt(request, dest)
    offered, output_format = prompt.tools, prompt.output_format
    system = _write_content(prompt.system, dest)
    opening = [{"role": "system", "content": system}] if system else []
    marked = bool(dest.dialect.cache_control)
    markers = offered.cache_markers if marked else {}
    tools = [
        present(type="function", function=each, cache_control=markers.get(each["name"]))
        for each in offered.functions
    ]
    forced = offered.forced and {"type": "function", "function": {"name": offered.forced}}
    body = prompt.body(
        messages=opening + write_messages(prompt.history.entries, dest),
        tools=tools or None,
        tool_choice=forced or offered.mode,
        response_format=output_format and {"type": "json_schema", "json_schema": output_format},
        reasoning_effort=prompt.effort,
        stop=prompt.stop_sequences[:_MAX_STOP_SEQUENCES] or None,
        stream_options={"include_usage": True} if prompt.stream else None,
        max_tokens=prompt.max_tokens,
        cache_control=request.get("cache_control") if marked else None,
    )
    body = adapt_request(body, dest, translated=True)
    reader = ChatReader(dest, prompt.reply_builder())
    return Outbound(body.pieces(), reader, prompt.dropped, body.get("reasoning_effort", str))


def write_messages(entries: Iterable[HistoryEntry], dest: Destination) -> list[Json]:
    messages: list[Json] = []
    # Gathered into one message, since many local chat templates insist that roles alternate.
    user_parts: list[ContentPart] = []

    def add(message: Json | None) -> None:
        if user_parts:
            messages.append({"role": "user", "content": _write_content(user_parts, dest)})
            user_parts.clear()
        if message:
            messages.append(message)

    for entry in entries:
        match entry.role, entry.parts:
            case "assistant", _:
                if message := _assistant_message(entry, dest):
                    add(message)
            case "tool", parts:
                # A tool message holds only text.
                attached = [part for part in parts if isinstance(part, Attachment)]
                text = join_text([*parts, _ATTACHED] if attached else parts)
                content = _write_content([text, *_markers(parts)], dest)
                messages.append({"role": "tool", "tool_call_id": entry.call_id, "content": content})
                user_parts += attached
            case "system", parts if dest.dialect.system_messages:
                content = _write_content([join_text(parts), *_markers(parts)], dest)
                add({"role": "system", "content": content})
            case _, parts:
                user_parts += parts
    add(None)
    return messages


def _write_content(parts: Sequence[ContentPart], dest: Destination) -> str | list[Json]:
    # Every server accepts a plain string. With cache markers, the parts must stay separate on every
    # turn, or the prefix would change as the markers move.
    if not dest.dialect.cache_control and all(isinstance(part, str) for part in parts):
        return join_text(parts)
    written: list[Json] = []
    for part in filter(None, parts):
        if not isinstance(part, CacheMarker):
            written.append(_part(part))
        elif text := next((each for each in reversed(written) if each["type"] == "text"), None):
            text["cache_control"] = part.control
    return written or ""


def adapt_assistant(message: Json, dest: Destination) -> Json:
    """Some servers require reasoning on past assistant messages, and others refuse it."""
    dialect = dest.dialect
    if not dialect.reasoning_content:
        message = without(message, "reasoning_content")
    elif dialect.reasoning_placeholder is not None and not message.get("reasoning_content"):
        message = message | {"reasoning_content": dialect.reasoning_placeholder}
    calls = objects_in(message.get("tool_calls"))
    if dialect.thought_signatures and calls and "extra_content" not in calls[0]:
        return message | {"tool_calls": [calls[0] | {"extra_content": _NOT_BY_GEMINI}, *calls[1:]]}
    return message


def _markers(parts: Iterable[object]) -> list[CacheMarker]:
    return [part for part in parts if isinstance(part, CacheMarker)]


def _assistant_message(entry: HistoryEntry, dest: Destination) -> Json | None:
    text = join_text(entry.steps)
    calls = [step for step in entry.steps if isinstance(step, CallStep)]
    if not text and not calls:
        return None
    message: Json = {"role": "assistant"}
    extras: Json = {}
    for step in entry.steps:
        if isinstance(step, ThinkingStep):
            state = unpack_state(step.signature, dest.account_id) or {}
            extras |= object_at(state, "extras")
            if details := objects_in(state.get("details")):
                message.setdefault("reasoning_details", []).extend(details)
            elif state.get("in_tags"):
                text = f"{THINK_OPEN}\n{step.text}{THINK_CLOSE}\n\n{text}"
            elif (name := state.get("field")) in REASONING_FIELDS:
                message[name] = message.get(name, "") + step.text
    message["content"] = _write_content([text, *_markers(entry.steps)], dest) or None
    if calls:
        message["tool_calls"] = [_call(call, extras.get(str(n))) for n, call in enumerate(calls)]
    return adapt_assistant(message, dest)


def _call(call: CallStep, extra: object) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return present(id=call.id, type="function", function=function, extra_content=extra or None)


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return text_block(part)
    if part.filename is None:
        return {"type": "image_url", "image_url": {"url": part.url}}
    if part.inline:
        return {"type": "file", "file": {"filename": part.filename, "file_data": part.url}}
    return _part(f"[A document that this model cannot fetch: {part.url}]")


def adapt_request(body: Request, dest: Destination, *, translated: bool) -> Request:
    body = adapt_tool_choice(adapt_fields(body, dest, translated=translated), dest.dialect)
    asked = body.get("reasoning_effort", str)
    reasoning = choose_reasoning(body, asked, dest, translated=translated)
    if reasoning.effort != asked:
        body = body.replace(reasoning_effort=reasoning.effort)
    if reasoning.switched_off:
        body = body.replace(thinking={"type": "disabled"})
    return _adapt_response_format(_adapt_output_limit(body, dest), dest)


def _adapt_output_limit(body: Request, dest: Destination) -> Request:
    for name in LIMIT_FIELDS:
        if asked := body.get(name, int):
            sent_as, limit = dest.dialect.max_tokens_field or name, dest.output_limit(asked)
            if (sent_as, limit) != (name, asked):
                return body.replace(**dict.fromkeys(LIMIT_FIELDS) | {sent_as: limit})
            break
    return body


def _adapt_response_format(body: Request, dest: Destination) -> Request:
    """If the server does not accept a schema, put the schema in the system prompt."""
    mode = dest.dialect.structured_output
    wanted = object_at(body.get("response_format", Json) or {}, "json_schema")
    if mode == "json_schema" or not wanted:
        return body
    rule = f"Answer with JSON that follows this schema: {json_text(object_at(wanted, 'schema'))}"
    messages = body.get("messages", list[Raw]) or []
    first = jsonio.decode_or(messages[0], Json, {}) if messages else {}
    content: object = rule
    if first.get("role") == "system":
        messages, given = messages[1:], first.get("content")
        is_text = isinstance(given, str)
        content = f"{given}\n\n{rule}" if is_text else [*blocks_of(given), text_block(rule)]
    return body.replace(
        messages=[{"role": "system", "content": content}, *messages],
        response_format={"type": mode} if mode == "json_object" else None,
    )
