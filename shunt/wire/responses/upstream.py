"""Writing a request for a Responses server, and adapting it to what that server accepts."""

from collections.abc import Iterable

from shunt.wire.api import Destination, Outbound
from shunt.wire.bridge.adapt_request import adapt_fields, adapt_tool_choice, choose_reasoning
from shunt.wire.bridge.content import Attachment, CacheMarker, ContentPart, join_text
from shunt.wire.bridge.upstream import CallStep, HistoryEntry, OpenAiPrompt, ThinkingStep
from shunt.wire.json_values import present, string_at, strings_in, without
from shunt.wire.jsonio import Json
from shunt.wire.reasoning_state import unpack_state
from shunt.wire.request import Request
from shunt.wire.responses.reader import ResponsesReader

ENCRYPTED_REASONING = "reasoning.encrypted_content"

_MIN_OUTPUT_TOKENS = 16


def write_request(request: Request, dest: Destination) -> Outbound:
    prompt = OpenAiPrompt(request, dest)
    offered, output_format = prompt.tools, prompt.output_format
    shows_thinking = (
        prompt.thinking.get("type") in ("enabled", "adaptive")
        and prompt.thinking.get("display") != "omitted"
    )
    forced = offered.forced and {"type": "function", "name": offered.forced}
    # Strict is the default here, and makes the model fill in every optional argument.
    tools = [{"type": "function", "strict": False} | each for each in offered.functions]
    reasoning = present(effort=prompt.effort, summary="auto" if shows_thinking else None)
    body = prompt.body(
        instructions=join_text(prompt.system) or None,
        input=write_items(prompt.history.entries, dest),
        tools=tools or None,
        tool_choice=forced or offered.mode,
        text=output_format and {"format": {"type": "json_schema"} | output_format},
        reasoning=reasoning or None,
        max_output_tokens=prompt.max_tokens,
        store=False,
        include=[ENCRYPTED_REASONING],
        cache_control=_last_marker(request) if dest.dialect.cache_control else None,
    )
    body = adapt_request(body, dest, translated=True)
    reader = ResponsesReader(dest, prompt.reply_builder())
    return Outbound(body.pieces(), reader, prompt.dropped, get_reasoning_effort(body))


def get_reasoning_effort(body: Request) -> str | None:
    return string_at(body.get("reasoning", Json) or {}, "effort") or None


def _last_marker(request: Request) -> Json | None:
    """Responses accepts only one cache marker, which covers the whole prompt."""
    markers = (block.cache_control for block in reversed(request.blocks))
    return request.get("cache_control", Json) or next(filter(None, markers), None)


def write_items(entries: Iterable[HistoryEntry], dest: Destination) -> list[Json]:
    items: list[Json] = []
    for entry in entries:
        match entry.role, entry.parts:
            case "assistant", _:
                items += _assistant_items(entry, dest)
            case "tool", parts:
                has_files = any(isinstance(part, Attachment) for part in parts)
                output = _parts(parts) if has_files else join_text(parts)
                result = {"call_id": entry.call_id, "output": output}
                items.append({"type": "function_call_output"} | result)
            case sender, parts:
                is_system = sender == "system" and dest.dialect.system_messages
                role = "developer" if is_system else "user"
                items.append({"type": "message", "role": role, "content": _parts(parts)})
    return items


def reasoning_item(step: ThinkingStep, dest: Destination) -> Json | None:
    """Rebuild the reasoning item behind `step`, if `dest` produced it and can read it again."""
    state = unpack_state(step.signature, dest.account_id) or {}
    encrypted, is_raw = state.get("encrypted_content"), state.get("raw") and step.text
    if not encrypted and not is_raw:
        return None
    is_summary = step.text and not is_raw
    return present(
        type="reasoning",
        id=state.get("id"),
        summary=[{"type": "summary_text", "text": step.text}] if is_summary else [],
        content=[{"type": "reasoning_text", "text": step.text}] if is_raw else None,
        encrypted_content=encrypted,
    )


def _assistant_items(entry: HistoryEntry, dest: Destination) -> list[Json]:
    phase = None
    # These models stop early if their text before a call is sent back as a final answer.
    if dest.dialect.message_phase:
        calls = any(isinstance(step, CallStep) for step in entry.steps)
        phase = "commentary" if calls else "final_answer"
    items: list[Json] = []
    reasoning: dict[str, Json] = {}
    for step in entry.steps:
        if isinstance(step, str):
            items.append(present(type="message", role="assistant", content=step, phase=phase))
        elif isinstance(step, CallStep):
            call = {"call_id": step.id, "name": step.name, "arguments": step.arguments}
            items.append({"type": "function_call"} | call)
        elif isinstance(step, ThinkingStep) and (item := reasoning_item(step, dest)):
            # An item that closed late was read as two blocks.
            first = reasoning.setdefault(str(item.get("id", len(items))), item)
            if first is item:
                items.append(item)
            else:
                first.update(present(encrypted_content=item.get("encrypted_content")))
    # OpenAI refuses reasoning that nothing follows.
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    return items


def _parts(parts: list[ContentPart]) -> list[Json]:
    return [_part(part) for part in parts if not isinstance(part, CacheMarker)]


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.filename is None:
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    if part.inline:
        return {"type": "input_file", "filename": part.filename, "file_data": part.url}
    return {"type": "input_file", "file_url": part.url}


def adapt_request(body: Request, dest: Destination, *, translated: bool) -> Request:
    body = adapt_tool_choice(adapt_fields(body, dest, translated=translated), dest.dialect)
    if asked := body.get("max_output_tokens", int):
        limit = dest.output_limit(asked)
        body = body.replace(max_output_tokens=limit and max(limit, _MIN_OUTPUT_TOKENS))
    return _adapt_reasoning(body, dest, translated)


def _adapt_reasoning(body: Request, dest: Destination, translated: bool) -> Request:
    given: Json = body.get("reasoning", Json) or {}
    asked = string_at(given, "effort") or None
    reasoning = choose_reasoning(body, asked, dest, translated=translated)
    if reasoning.switched_off:
        return body.replace(reasoning=None, thinking={"type": "disabled"})
    accepted = dest.dialect.reasoning
    if not reasoning.effort and (accepted is False or (translated and not accepted)):
        included = [name for name in strings_in(body.get("include")) if name != ENCRYPTED_REASONING]
        return body.replace(reasoning=None, include=included or None)
    if reasoning.effort == asked:
        return body
    adapted = without(given, "effort") | present(effort=reasoning.effort)
    return body.replace(reasoning=adapted or None)
