"""What OpenAI's Responses API refuses."""

import re

from tests.support.fake.exchange import Json, Request, require, require_known
from tests.support.fake.openai_rules import (
    Calls,
    check_effort,
    check_function,
    check_name,
    check_strict_schema,
    sdk_fields,
)
from tests.support.fake.seals import encrypted_reasoning

# Codex sends these where the SDK does not list them.
_CODEX_FIELDS = {"client_metadata"}
_CODEX_ITEM_FIELDS = {"status", "internal_chat_message_metadata_passthrough"}
# For each kind of item: how its id starts, and the SDK's type for it.
_ITEMS = {
    "message": ("msg", "responses:ResponseOutputMessageParam"),
    "reasoning": ("rs", "responses:ResponseReasoningItemParam"),
    "function_call": ("fc", "responses:ResponseFunctionToolCallParam"),
    "function_call_output": ("fc", "responses.response_input_param:FunctionCallOutput"),
    "custom_tool_call": ("ctc", "responses:ResponseCustomToolCallParam"),
    "custom_tool_call_output": ("ctc", "responses:ResponseCustomToolCallOutputParam"),
}
_TAKES_EFFORT_UPDATES = re.compile(r"gpt-6(-astra|\.\d)")
_INPUT_PARTS = {"input_text", "input_image", "input_file"}


def check(request: Request) -> None:
    body = request.json
    known = sdk_fields("responses.response_create_params:ResponseCreateParamsStreaming")
    require_known(body, known | _CODEX_FIELDS)
    require(body.get("input"), "Missing required parameter: 'input'.")
    limit = body.get("max_output_tokens")
    require(limit is None or limit >= 16, "Invalid 'max_output_tokens': the minimum is 16")
    require(len(body.get("prompt_cache_key") or "") <= 64, "Invalid 'prompt_cache_key': too long")
    require_known(body.get("reasoning") or {}, sdk_fields("shared_params:Reasoning"), "reasoning.")
    check_effort(request.model, (body.get("reasoning") or {}).get("effort"))
    output_format = (body.get("text") or {}).get("format") or {}
    if output_format.get("type") == "json_schema":
        check_name(output_format["name"], "text.format")
        check_strict_schema(output_format, "schema", "text.format")
    _check_tools(body)
    calls = Calls(longest_id=64)
    for index, item in enumerate([] if isinstance(body["input"], str) else body["input"]):
        _check_item(request, item, calls, f"input[{index}]")
    calls.require_answered()


def _check_tools(body: Json) -> None:
    tools = body.get("tools") or []
    for index, tool in enumerate(tools):
        if tool["type"] == "function":
            require_known(tool, sdk_fields("responses:FunctionToolParam"), f"tools[{index}].")
            check_function(tool, f"tools[{index}]")
    choice = body.get("tool_choice", "auto")
    if isinstance(choice, str):
        require(choice in ("auto", "none", "required"), f"Invalid 'tool_choice': {choice}")
    elif choice["type"] == "function":
        names = [tool.get("name") for tool in tools]
        require(choice["name"] in names, "Invalid 'tool_choice': no such function")


def _check_item(request: Request, item: Json, calls: Calls, where: str) -> None:
    kind = item.get("type", "message")
    if kind == "configuration_update":
        is_allowed = "reasoning" not in item or _TAKES_EFFORT_UPDATES.match(request.model)
        require(
            request.model.startswith("gpt-6") and is_allowed, f"Invalid '{where}' for this model"
        )
    if kind not in _ITEMS:
        return
    prefix, param_type = _ITEMS[kind]
    require_known(item, sdk_fields(param_type) | _CODEX_ITEM_FIELDS, f"{where}.")
    item_id = item.get("id") or prefix
    require(item_id.startswith(prefix), f"Invalid '{where}.id': it must begin with '{prefix}'")
    if kind == "message":
        role = item["role"]
        require(role in ("system", "developer", "user", "assistant"), f"Invalid '{where}.role'")
        allowed = {"output_text", "refusal"} if role == "assistant" else _INPUT_PARTS
        _check_parts(item["content"], allowed, where)
    elif kind == "reasoning":
        require(isinstance(item.get("summary"), list), f"Missing '{where}.summary'")
        encrypted = item.get("encrypted_content")
        stored = request.json.get("store") is not False
        require(encrypted or stored, f"{where}: items are not kept when 'store' is false")
        verified = encrypted in (None, encrypted_reasoning(request))
        require(verified, f"The encrypted content of {where} could not be verified.")
    elif kind.endswith("_output"):
        calls.answer(item["call_id"])
        _check_parts(item["output"], _INPUT_PARTS, where)
    else:
        calls.open(item["call_id"])
        check_name(item["name"], where)
        text = item["arguments" if kind == "function_call" else "input"]
        require(isinstance(text, str), f"{where}: arguments not text")


def _check_parts(content: str | list[Json], allowed: set[str], where: str) -> None:
    for part in [] if isinstance(content, str) else content:
        require(part["type"] in allowed, f"Invalid content type in {where}: '{part['type']}'")
        require("cache_control" not in part, f"Unknown parameter: '{where}.cache_control'.")
