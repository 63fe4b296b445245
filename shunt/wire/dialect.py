"""What one server accepts for one model. `config/dialects.py` has the values."""

from dataclasses import dataclass
from typing import Literal

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EffortWithTools = Literal["any", "omitted", "none"]
ThinkingSwitch = Literal["thinking", "effort", "none"]
ForcedTool = Literal["named", "without_thinking", "required", "auto"]
StructuredOutput = Literal["json_schema", "json_object", "prompt"]
MaxTokensField = Literal["max_tokens", "max_completion_tokens"]


@dataclass(frozen=True)
class Dialect:
    """The defaults suit an unknown Chat server. `config.dialects.Accepts` describes the fields.

    None in a flag means unknown: shunt leaves the feature out of a translated request, but keeps it
    in a relayed one. False removes it from both.
    """

    # Content.
    images: bool = True
    image_urls: bool = True
    documents: bool | None = None
    cache_control: bool | None = None
    system_messages: bool | None = None
    developer_role: bool | None = None
    message_phase: bool | None = None
    configuration_updates: bool | None = None

    # Optional fields.
    prompt_cache_key: bool | None = None
    service_tier: bool | None = None
    parallel_tool_calls: bool | None = None
    # Without it a stream reports no usage, so even an unknown server gets it.
    stream_options: bool = True
    sampling: bool | None = True
    stop: bool | None = True

    # Reasoning.
    reasoning: bool | None = None
    # Empty if they are not known.
    efforts: tuple[Effort, ...] = ()
    effort_with_tools: EffortWithTools = "any"
    thinking_switch: ThinkingSwitch = "none"
    think_tags: bool = True
    reasoning_content: bool = True
    reasoning_placeholder: str | None = None
    thought_signatures: bool = False

    # Tools and output.
    forced_tool: ForcedTool = "named"
    max_call_id_length: int | None = 40
    structured_output: StructuredOutput = "json_schema"
    # None if either name will do. A translation then uses the older one, which all servers read.
    max_tokens_field: MaxTokensField | None = None
    max_output_tokens: int | None = None
    shared_window: bool = True
