"""A Reply as OpenAI's Responses API sends it."""

from collections.abc import Iterator

from tests.support.fake.chat_replies import error
from tests.support.fake.exchange import (
    Json,
    Reply,
    Request,
    argument_text,
    named_frame,
    new_id,
    pieces,
)
from tests.support.fake.seals import encrypted_reasoning

__all__ = ["error", "frames", "whole"]

_INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}


def _tools(body: Json) -> list[Json]:
    """For its newer models, Codex declares them in an input item, and in namespaces."""
    items = body["input"] if isinstance(body.get("input"), list) else []
    added = [tool for i in items if i.get("type") == "additional_tools" for tool in i["tools"]]
    nested = [inner for tool in added for inner in tool.get("tools", ())]
    return [*(body.get("tools") or []), *added, *nested]


def is_remote_compaction(request: Request) -> bool:
    items = request.json.get("input")
    return isinstance(items, list) and items[-1:] == [{"type": "compaction_trigger"}]


def _output(request: Request, reply: Reply) -> Iterator[Json]:
    if is_remote_compaction(request):
        yield {"id": new_id("cmp_"), "type": "compaction", "encrypted_content": "gAAAAAsummary"}
        return
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        item: Json = {"id": new_id("rs_"), "type": "reasoning", "summary": summary}
        if "reasoning.encrypted_content" in (request.json.get("include") or []):
            item["encrypted_content"] = encrypted_reasoning(request)
        yield item
    if reply.text:
        yield {
            "id": new_id("msg_"),
            "type": "message",
            "status": "completed",
            "role": "assistant",
            "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
        }
    free_form = {tool["name"] for tool in _tools(request.json) if tool.get("type") == "custom"}
    for full_name, arguments in reply.calls:
        namespace, _, name = full_name.rpartition("::")
        call = {"status": "completed", "call_id": new_id("call_"), "name": name}
        call |= {"namespace": namespace} if namespace else {}
        text = argument_text(arguments)
        if name in free_form:
            yield {"id": new_id("ctc_"), "type": "custom_tool_call", **call, "input": text}
        else:
            yield {"id": new_id("fc_"), "type": "function_call", **call, "arguments": text}


def whole(request: Request, reply: Reply) -> Json:
    reason = _INCOMPLETE.get(reply.stop_reason)
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": 1_790_000_000,
        "model": request.model,
        "status": "incomplete" if reason else "completed",
        "error": None,
        "incomplete_details": {"reason": reason} if reason else None,
        "output": list(_output(request, reply)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": reply.usage.prompt,
            "input_tokens_details": {"cached_tokens": reply.usage.cache_read},
            "output_tokens": reply.usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.usage.prompt + reply.usage.output,
        },
    }


def frames(request: Request, reply: Reply) -> list[bytes]:
    return [
        named_frame({"type": f"response.{name}", "sequence_number": number, **fields})
        for number, (name, fields) in enumerate(_events(whole(request, reply)))
    ]


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    begun = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield "created", {"response": response | begun}
    yield "in_progress", {"response": response | begun}
    for index, item in enumerate(response["output"]):
        filled = item.keys() & {"summary", "content", "arguments", "input"}
        opening = item | {key: item[key][:0] for key in filled}
        if "status" in item:
            opening["status"] = "in_progress"
        yield "output_item.added", {"output_index": index, "item": opening}
        for name, fields in _item_events(item):
            yield name, {"item_id": item["id"], "output_index": index, **fields}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    match item["type"]:
        case "reasoning":
            names = "reasoning_summary_part", "reasoning_summary_text"
            yield from _part_events(*names, item["summary"][0], {"summary_index": 0})
        case "message":
            names = "content_part", "output_text"
            yield from _part_events(*names, item["content"][0], {"content_index": 0})
        case "function_call":
            yield from _text_events("function_call_arguments", item, "arguments", {})
        case "custom_tool_call":
            yield from _text_events("custom_tool_call_input", item, "input", {})


def _part_events(name: str, text_name: str, part: Json, place: Json) -> Iterator[tuple[str, Json]]:
    yield f"{name}.added", place | {"part": part | {"text": ""}}
    yield from _text_events(text_name, part, "text", place)
    yield f"{name}.done", place | {"part": part}


def _text_events(name: str, holder: Json, key: str, place: Json) -> Iterator[tuple[str, Json]]:
    for piece in pieces(holder[key]):
        yield f"{name}.delta", place | {"delta": piece}
    yield f"{name}.done", place | {key: holder[key]}
