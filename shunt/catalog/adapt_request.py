"""Adapting a request that was written for one model to the Claude model that receives it.

The result depends only on the request and the model, so a conversation's cached prefix is stable.
"""

from collections.abc import Iterable, Sequence

from shunt.catalog.claude import EFFORTS, ModelFacts
from shunt.wire import edits, jsonio
from shunt.wire.efforts import MessageEfforts, get_top_level_effort
from shunt.wire.jsonio import Fields, Json
from shunt.wire.request import Request, text_block
from shunt.wire.thinking import THINKING_OFF

DEFAULT_MAX_TOKENS = 32_000

_MIN_BUDGET = 1024
_BUDGETS = dict(zip(EFFORTS, (2_048, 8_192, 16_384, 24_576, 31_999), strict=True))
_NO_SAMPLING_FROM = "2026-10-21"
_SAMPLING = ("temperature", "top_p", "top_k")
_CLEAR_THINKING = "clear_thinking_"
_EFFORT_BETA = "effort-2025-11-24"
_FAST_MODE_BETA = "fast-mode-2026-02-01"
_SYSTEM_ROLE_BETA = "mid-conversation-tool-changes-2026-07-01"


def adapt(request: Request, facts: ModelFacts, api_version: str = "") -> Request:
    request = limit_max_tokens(request, facts.max_output_tokens)
    if not facts.forced_tool and forces_a_tool(request):
        choice = {k: v for k, v in request.get("tool_choice").items() if k != "name"}
        request = request.replace(tool_choice=choice | {"type": "auto"})
    # With thinking off, no model lets a message change the effort.
    if not facts.message_effort or thinking_mode(request) in THINKING_OFF:
        request = with_effort_at_the_top(request)
    if not facts.system_role:
        request = with_system_messages_as_user(request)
    if not facts.prefill and ends_in_prefill(request):
        prompt = {"role": "user", "content": [text_block("Continue.")]}
        request = edits.with_messages(request, [prompt])
    request = _adapt_features(_adapt_effort(_adapt_thinking(request, facts), facts), facts)
    thinks = thinking_mode(request) in ("adaptive", "enabled")
    if not thinks:
        request = _without_context_edit(request, _CLEAR_THINKING)
    if thinks or not facts.sampling or api_version >= _NO_SAMPLING_FROM:
        return request.replace(**dict.fromkeys(_SAMPLING))
    # Current models take one of these two, not both.
    return request.replace(top_p=None) if "temperature" in request.fields else request


def adapt_betas(betas: Sequence[str], adapted: Request, facts: ModelFacts) -> list[str]:
    """The beta flags to send with an adapted request. Unknown flags are kept."""
    allowed = {
        "effort-": bool(facts.efforts),
        "mid-conversation-": facts.system_role,
        "inline-tools-": facts.system_role,
        "mid-conversation-output-config-": facts.message_effort,
        "per-turn-control-": facts.message_effort,
        "context-1m-": facts.context_window >= 1_000_000,
        "fast-mode-": facts.fast_mode,
        "task-budgets-": facts.task_budget,
    }
    refused = tuple(prefix for prefix, is_allowed in allowed.items() if not is_allowed)
    kept = [beta for beta in betas if not beta.startswith(refused)]
    if get_top_level_effort(adapted):
        kept.append(_EFFORT_BETA)
    if adapted.history.system_indexes:
        kept.append(_SYSTEM_ROLE_BETA)
    # Newer models need no flag for fast mode, so the client may not have sent one.
    if facts.fast_mode_beta and adapted.get("speed") == "fast":
        kept.append(_FAST_MODE_BETA)
    return list(dict.fromkeys(kept))


def limit_max_tokens(request: Request, limit: int | None) -> Request:
    asked = request.get("max_tokens", int)
    return with_max_tokens(request, limit) if asked and limit and asked > limit else request


def with_max_tokens(request: Request, limit: int) -> Request:
    """Set `max_tokens`, and keep the thinking budget below it."""
    request = request.replace(max_tokens=limit)
    match thinking := request.get("thinking"):
        case {"budget_tokens": int(budget)} if budget >= limit:
            if limit <= _MIN_BUDGET:
                return without_thinking(request)
            return request.replace(thinking=thinking | {"budget_tokens": limit - 1})
    return request


def with_effort(request: Request, effort: str | None) -> Request:
    return _with_output_setting(request, "effort", effort)


def with_effort_at_the_top(request: Request) -> Request:
    """Move the effort that the last `system` message set to the top level of the request."""
    efforts = request.history.summary(MessageEfforts)
    if not efforts.levels:
        return request
    return with_effort(remove_effort_updates(request, efforts.indexes), efforts.levels[-1])


def remove_effort_updates(request: Request, indexes: Iterable[int]) -> Request:
    """Remove the effort from the `system` messages at `indexes`, and those that are then empty."""
    changes: dict[int, list[Fields]] = {}
    for index in indexes:
        message = edits.fields_of(request.raw_messages[index])
        message.pop("output_config", None)
        changes[index] = [message] if edits.content_of(request, index) else []
    return request.spliced(changes)


def without_thinking(request: Request) -> Request:
    return _without_context_edit(request, _CLEAR_THINKING).replace(thinking={"type": "disabled"})


def _with_output_setting(request: Request, name: str, value: str | None) -> Request:
    config = request.get("output_config", Fields) or {}
    config.pop(name, None)
    return request.replace(output_config=(config | {name: value} if value else config) or None)


def _adapt_features(request: Request, facts: ModelFacts) -> Request:
    if not facts.fast_mode:
        request = request.replace(speed=None)
    if not facts.task_budget and "task_budget" in (request.get("output_config", Json) or {}):
        request = _with_output_setting(request, "task_budget", None)
    return request if facts.compaction else _without_context_edit(request, "compact_")


def _adapt_thinking(request: Request, facts: ModelFacts) -> Request:
    mode = thinking_mode(request)
    if mode is None or (mode in facts.thinking and mode != "enabled"):
        return request
    if mode in THINKING_OFF:
        if "disabled" in facts.thinking:
            return request.replace(thinking={"type": "disabled"})
        return with_effort(request.replace(thinking={"type": "adaptive"}), "low")
    thinking: Json = request.get("thinking")
    budget = thinking.pop("budget_tokens", None)
    if not isinstance(budget, int):
        budget = _BUDGETS.get(get_top_level_effort(request) or "", _BUDGETS["high"])
    if "enabled" not in facts.thinking:
        matching = next((e for e in EFFORTS[:2] if budget <= _BUDGETS[e]), "high")
        request = with_effort(request, get_top_level_effort(request) or matching)
        return request.replace(thinking=thinking | {"type": "adaptive"})
    if (limit := request.get("max_tokens", int)) is not None:
        budget = min(budget, limit - 1)
    if budget < _MIN_BUDGET or forces_a_tool(request) or ends_in_prefill(request):
        return request.replace(thinking={"type": "disabled"})
    return request.replace(thinking=thinking | {"type": "enabled", "budget_tokens": budget})


def _adapt_effort(request: Request, facts: ModelFacts) -> Request:
    effort, efforts = get_top_level_effort(request), facts.efforts
    if facts.top_efforts_need_thinking and thinking_mode(request) in THINKING_OFF:
        efforts = EFFORTS[:3]
    if effort is None or effort in efforts:
        return request
    rank = EFFORTS.index(effort) if effort in EFFORTS else 0
    lower = [known for known in efforts if EFFORTS.index(known) <= rank]
    return with_effort(request, lower[-1] if lower else None)


def _without_context_edit(request: Request, type_prefix: str) -> Request:
    match management := request.get("context_management"):
        case {"edits": list(asked)}:
            kept = [edit for edit in asked if not _is_of_type(edit, type_prefix)]
            if kept != asked:
                rest = management | {"edits": kept}
                return request.replace(context_management=rest if kept or len(rest) > 1 else None)
    return request


def _is_of_type(edit: object, prefix: str) -> bool:
    return isinstance(edit, dict) and str(edit.get("type")).startswith(prefix)


def _text_at(request: Request, field: str, key: str) -> str | None:
    value = (request.get(field, Json) or {}).get(key)
    return value if isinstance(value, str) else None


def thinking_mode(request: Request) -> str | None:
    mode = _text_at(request, "thinking", "type")
    return mode if mode in ("adaptive", "enabled", *THINKING_OFF) else None


def forces_a_tool(request: Request) -> bool:
    return _text_at(request, "tool_choice", "type") in ("any", "tool")


def ends_in_prefill(request: Request) -> bool:
    roles = (message.role for message in reversed(request.outline) if message.role != "system")
    return next(roles, None) == "assistant"


def with_system_messages_as_user(request: Request) -> Request:
    """Turn `system` messages into user messages in place, so that the cached prefix is stable."""
    changes: dict[int, list[Json]] = {}
    added: list[Json] = []
    for index in request.history.system_indexes:
        content: list[object] = []
        for raw in edits.content_of(request, index):
            block = jsonio.decode_or(raw, Json, {})
            match block:
                case {"type": "tool_addition" | "tool_removal" as change, "tool": dict(tool)}:
                    if change == "tool_addition":
                        added.append(tool)
                    state = "now" if change == "tool_addition" else "no longer"
                    note = text_block(f"The tool {_tool_name(tool)} is {state} available.")
                    content.append(note | {k: block[k] for k in block.keys() & {"cache_control"}})
                case _:
                    content.append(raw)
        changes[index] = [{"role": "user", "content": content}] if content else []
    request = request.spliced(changes)
    return _with_added_tools(request, added) if added else request


def _tool_name(tool: Json) -> str:
    """The name of a tool, tool reference or definition. An MCP toolset goes by its server's."""
    if isinstance(definition := tool.get("definition"), dict):
        tool = definition
    return str(tool.get("name") or tool.get("server_name") or tool.get("mcp_server_name"))


def _with_added_tools(request: Request, added: list[Json]) -> Request:
    """Append each new definition to `tools`, or replace the tool of the same name."""
    tools: list[Json] = request.get("tools", list[Json]) or []
    places = {_tool_name(tool): place for place, tool in enumerate(tools)}
    for tool in added:
        name = _tool_name(tool)
        if isinstance(definition := tool.get("definition"), dict):
            place = places.setdefault(name, len(tools))
            tools[place : place + 1] = [definition]
        if name in places:
            tools[places[name]].pop("defer_loading", None)
    return request.replace(tools=tools) if tools else request
