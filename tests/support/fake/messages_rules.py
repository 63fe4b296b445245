"""What the Messages API refuses. Unknown top-level fields pass: clients add them every month."""

import re
from itertools import groupby

from tests.support.fake.claude_models import Claude, claude
from tests.support.fake.exchange import Json, Refusal, Request, require
from tests.support.fake.schemas import is_open_object, subschemas
from tests.support.fake.seals import blocks, check_thinking

SYSTEM_ROLE_BETA = "mid-conversation-tool-changes-2026-07-01"
EFFORT_BETA = "effort-2025-11-24"
FAST_MODE_BETA = "fast-mode-2026-02-01"
_MESSAGE_EFFORT_BETAS = {"mid-conversation-output-config-2026-07-01", "per-turn-control-2026-07-01"}
_NO_SAMPLING_VERSION = "2026-10-21"
_UNSUPPORTED_KEYWORDS = {"minimum", "maximum", "minLength", "maxLength", "oneOf", "not"}
_TOOL_ID = re.compile(r"[a-zA-Z0-9_-]+")
_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")


def check(request: Request) -> None:
    body = request.json
    model = claude(request.model)
    if model is None and request.model.startswith("claude-"):
        raise Refusal(f"model: {request.model}", 404)
    require(body.get("messages"), "messages: at least one message is required")
    if request.api == "messages":
        require(type(body.get("max_tokens")) is int, "max_tokens: Field required")
        require(body["max_tokens"] >= 1, "max_tokens: must be greater than or equal to 1")
    _check_content(request)
    _check_tools(body)
    _check_pairing(body["messages"])
    if model:
        _check_limits(request, model)
        _check_thinking_mode(body, model)
        _check_output_config(request, model)
        _check_system_role(request, model)
        _check_features(request, model)


def _with_nested(content: list[Json]) -> list[Json]:
    results = [block for block in content if block["type"] == "tool_result"]
    return content + [inner for block in results for inner in blocks(block.get("content") or [])]


def _check_content(request: Request) -> None:
    body = request.json
    everything = list(blocks(body.get("system") or []))
    for index, message in enumerate(body["messages"]):
        role = message["role"]
        require(role in ("user", "assistant", "system"), f"messages.{index}: Unexpected role")
        is_prefill = role == "assistant" and index == len(body["messages"]) - 1
        content = blocks(message.get("content") or [])
        may_be_empty = is_prefill or (role == "system" and message.get("output_config"))
        require(content or may_be_empty, f"messages.{index}: content must be non-empty")
        everything += _with_nested(content)
        for block in content:
            if block["type"] == "thinking":
                check_thinking(request, index, block)
    for block in everything:
        if block["type"] == "text":
            require(block["text"].strip(), "text content blocks must be non-empty")
    markable = [body, *everything, *(body.get("tools") or [])]
    markers = sum(bool(item.get("cache_control")) for item in markable)
    require(markers <= 4, f"At most 4 blocks may have cache_control. Found {markers}.")


def _check_tools(body: Json) -> None:
    tools = body.get("tools") or []
    names = [tool["name"] for tool in tools if "name" in tool]
    require(len(names) == len(set(names)), "tools: Tool names must be unique.")
    for index, tool in enumerate(tools):
        if tool.get("type", "custom") == "custom":
            require(_TOOL_NAME.fullmatch(tool["name"]), f"tools.{index}.name: invalid tool name")
            schema = tool.get("input_schema") or {}
            require(schema.get("type") == "object", f"tools.{index}.input_schema: not an object")
    choice = body.get("tool_choice") or {"type": "auto"}
    require(choice["type"] in ("auto", "none", "any", "tool"), "tool_choice: unknown type")
    require(choice["type"] != "any" or tools, "tool_choice: `any` needs tools")
    require(choice["type"] != "tool" or choice["name"] in names, "tool_choice: no such tool")


def _check_pairing(messages: list[Json]) -> None:
    seen: set[str] = set()
    waiting: list[str] = []
    spoken = (message for message in messages if message["role"] != "system")
    # The API joins neighbouring messages of one role.
    for role, run in groupby(spoken, key=lambda message: message["role"]):
        content = [block for message in run for block in blocks(message["content"])]
        results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        for result in results:
            require(result in waiting, f"unexpected `tool_use_id` in `tool_result`: {result}")
            waiting.remove(result)
        require(not waiting, f"`tool_use` ids without a `tool_result` right after: {waiting}")
        leading = content[: len(results)]
        require(
            all(block["type"] == "tool_result" for block in leading),
            "`tool_result` blocks must come first in their message",
        )
        for call in (block for block in content if block["type"] == "tool_use"):
            require(role == "assistant", "`tool_use` blocks belong in assistant messages")
            require(_TOOL_ID.fullmatch(call["id"]), f"tool_use.id: invalid id {call['id']!r}")
            require(_TOOL_NAME.fullmatch(call["name"]), "tool_use.name: invalid tool name")
            require(isinstance(call["input"], dict), "tool_use.input: must be an object")
            require(call["id"] not in seen, f"`tool_use` ids must be unique: {call['id']}")
            seen.add(call["id"])
            waiting.append(call["id"])
    require(not waiting, f"`tool_use` ids without a `tool_result` right after: {waiting}")


def _forces_tool(body: Json) -> bool:
    return (body.get("tool_choice") or {}).get("type") in ("any", "tool")


def _prefills(body: Json) -> bool:
    return [m["role"] for m in body["messages"] if m["role"] != "system"][-1:] == ["assistant"]


def _check_limits(request: Request, model: Claude) -> None:
    body = request.json
    limit = model.max_output
    require(body.get("max_tokens", 1) <= limit, f"max_tokens: at most {limit} for this model")
    samples = model.sampling and request.headers.get("anthropic-version") != _NO_SAMPLING_VERSION
    for key in ("temperature", "top_p", "top_k"):
        require(samples or key not in body, f"`{key}` is not supported for this model")
    require(0 <= body.get("temperature", 1) <= 1, "temperature: range is 0 to 1")
    require(model.prefill or not _prefills(body), "This model does not support assistant prefill")
    require(model.forced_tool or not _forces_tool(body), "tool_choice: cannot force tool use")


def _check_thinking_mode(body: Json, model: Claude) -> None:
    thinking = body.get("thinking") or {}
    mode = thinking.get("type")
    require(mode in (None, *model.thinking), f"thinking.type: `{mode}` is not supported here")
    if mode == "enabled":
        budget = thinking.get("budget_tokens", 0)
        require(budget >= 1024, "thinking.budget_tokens: must be at least 1024")
        room = body.get("max_tokens", budget + 1)
        require(budget < room, "`max_tokens` must be greater than `thinking.budget_tokens`")
        require(not _forces_tool(body), "Thinking may not be enabled when tool_choice forces use")
        require(not _prefills(body), "Thinking may not be enabled with assistant prefill")
        require(body.get("temperature", 1) == 1, "`temperature` must be 1 with thinking enabled")
    else:
        require("budget_tokens" not in thinking, "thinking.budget_tokens: not permitted")
    thinks = mode in ("enabled", "adaptive") or "disabled" not in model.thinking
    for edit in (body.get("context_management") or {}).get("edits", []):
        clears = edit["type"].startswith("clear_thinking")
        require(thinks or not clears, f"`{edit['type']}` requires `thinking` to be enabled")


def _check_output_config(request: Request, model: Claude) -> None:
    config = request.json.get("output_config") or {}
    effort = config.get("effort")
    require(effort in (None, *model.efforts), f"This model does not support effort `{effort}`")
    thinking_off = (request.json.get("thinking") or {}).get("type") in ("disabled", "between_tools")
    require(not thinking_off or effort not in model.thinking_efforts, f"`{effort}` needs thinking")
    for message in request.json["messages"]:
        if own := message.get("output_config"):
            is_allowed = model.message_effort and not _MESSAGE_EFFORT_BETAS.isdisjoint(
                request.betas
            )
            require(is_allowed, "messages.output_config: Extra inputs are not permitted")
            require(not thinking_off or own["effort"] == effort, "Changing effort needs thinking")
    require(model.efforts or EFFORT_BETA not in request.betas, f"Unsupported beta {EFFORT_BETA}")
    if output_format := config.get("format"):
        require(output_format["type"] == "json_schema", "output_config.format: unknown type")
        for schema in subschemas(output_format["schema"]):
            unsupported = sorted(schema.keys() & _UNSUPPORTED_KEYWORDS)
            require(not unsupported, f"output_config.format.schema: {unsupported} not supported")
            require(not is_open_object(schema), "'additionalProperties' must be set to false")


def _check_features(request: Request, model: Claude) -> None:
    body = request.json
    if body.get("speed") == "fast":
        require(model.fast, "This model does not support the `speed` parameter")
        flagged = request.model != "claude-opus-5" or FAST_MODE_BETA in request.betas
        require(flagged, f"`speed` requires the beta {FAST_MODE_BETA}")
    budgeted = "task_budget" in (body.get("output_config") or {})
    require(model.task_budget or not budgeted, "This model does not support task budgets")
    for edit in (body.get("context_management") or {}).get("edits", []):
        compacts = edit["type"].startswith("compact_")
        require(model.compaction or not compacts, f"This model does not support `{edit['type']}`")


def _check_system_role(request: Request, model: Claude) -> None:
    has_beta = SYSTEM_ROLE_BETA in request.betas
    if any(message["role"] == "system" for message in request.json["messages"]):
        require(model.system_role, "role 'system' is not supported on this model")
        require(has_beta, f"role 'system' requires the beta {SYSTEM_ROLE_BETA}")
    require(model.system_role or not has_beta, f"Unsupported beta {SYSTEM_ROLE_BETA}")
