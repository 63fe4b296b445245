"""What each preset's server and each family of models accepts, and the config's overrides."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any

from pydantic import Field

from shunt.config.section import Positive, Section
from shunt.wire import dialect
from shunt.wire.api import Kind

_Presets = tuple[str | None, ...]


class Rule:
    """Values for `Dialect` that apply when the preset, the API and the model all match.

    In `presets`, None stands for a server without a preset. `model` is a regex for the start of
    the id, in lower case and without any `vendor/` prefix.
    """

    def __init__(
        self, presets: _Presets = (), kind: Kind | None = None, model: str = "", **values: Any
    ) -> None:
        self._presets, self._kind, self._model, self.values = presets, kind, model, values

    def applies(self, provider: str | None, kind: Kind, model: str) -> bool:
        return (
            (not self._presets or provider in self._presets)
            and self._kind in (None, kind)
            and bool(re.match(self._model, model))
        )


_LOCAL = ("ollama", "llamacpp", "lmstudio", "vllm")
_LOW_TO_HIGH = ("low", "medium", "high")
_LOW_TO_XHIGH = (*_LOW_TO_HIGH, "xhigh")
_LOW_TO_MAX = (*_LOW_TO_XHIGH, "max")
_ANY_EFFORT = ("none", "minimal", *_LOW_TO_MAX)

_GPT = r"gpt-\d|o\d|codex-"
_GPT_REASONER = r"gpt-[5-9]|o\d|codex-"
# These cannot turn their reasoning off.
_GPT_ALWAYS_REASONS = r"gpt-(6-astra|6\.|[7-9])"
_DEEPSEEK_V4 = r"deepseek-(v[4-9]|flash)"

# A later rule overrides an earlier one.
RULES = [
    # APIs.
    Rule(kind="anthropic", documents=True),
    # Codex sends these fields to every Responses server.
    Rule(
        kind="responses",
        prompt_cache_key=True,
        parallel_tool_calls=True,
        reasoning=True,
        max_call_id_length=64,
    ),
    # Servers.
    Rule(("openai", "chatgpt"), prompt_cache_key=True, service_tier=True, reasoning=True),
    Rule(
        ("openai", "chatgpt", "azure"),
        # Azure hosts other vendors' models too. Any other name is assumed to be OpenAI's.
        model=r"(?!.*(claude|cohere|deepseek|grok|kimi|llama|mistral|phi-))",
        documents=True,
        system_messages=True,
        parallel_tool_calls=True,
        max_tokens_field="max_completion_tokens",
    ),
    Rule(
        ("openrouter",),
        documents=True,
        prompt_cache_key=True,
        service_tier=True,
        parallel_tool_calls=True,
        reasoning=True,
        efforts=_ANY_EFFORT,
    ),
    Rule(
        ("gemini",),
        documents=False,
        prompt_cache_key=False,
        parallel_tool_calls=True,
        reasoning=True,
        thought_signatures=True,
        shared_window=False,
    ),
    Rule(("deepseek", "moonshot", "minimax"), documents=False, developer_role=False),
    Rule(("deepseek",), "chat", structured_output="json_object", max_tokens_field="max_tokens"),
    Rule(("deepseek",), reasoning_placeholder=""),
    Rule(("moonshot",), image_urls=False, prompt_cache_key=True, forced_tool="auto"),
    Rule(("minimax",), max_tokens_field="max_completion_tokens"),
    Rule(("minimax",), "chat", forced_tool="auto", structured_output="prompt"),
    Rule(
        ("groq",),
        "chat",
        documents=False,
        prompt_cache_key=False,
        parallel_tool_calls=True,
        reasoning_content=False,
        structured_output="json_object",
    ),
    Rule(_LOCAL, documents=False, parallel_tool_calls=True, reasoning=True),
    Rule(("ollama", "lmstudio"), image_urls=False),
    # Ollama refuses any effort but "none" for a model that cannot think.
    Rule(("ollama",), reasoning=None, thinking_switch="effort", max_tokens_field="max_tokens"),
    Rule(("lmstudio", "llamacpp"), "chat", forced_tool="required"),
    Rule(("ollama", "llamacpp", "lmstudio"), "anthropic", shared_window=False),
    # These issue longer call ids themselves, and their models or signatures need them unchanged.
    Rule(("openrouter", "gemini", "moonshot"), "chat", max_call_id_length=None),
    # OpenAI's models, on any server: a gateway has the same limits as the model behind it.
    Rule(model=_GPT, think_tags=False, shared_window=False),
    Rule(kind="responses", model=_GPT, documents=True, service_tier=True),
    Rule(model=r"gpt-[34]", reasoning=False, max_tokens_field=None, shared_window=True),
    Rule(model=r"gpt-4o", max_output_tokens=16_384),
    Rule(model=r"gpt-4\.1", max_output_tokens=32_768),
    Rule(
        model=_GPT_REASONER,
        reasoning=True,
        efforts=_LOW_TO_HIGH,
        sampling=False,
        stop=False,
        max_tokens_field="max_completion_tokens",
    ),
    Rule(model=r"o\d", max_output_tokens=100_000),
    Rule(model=r"gpt-[345]|gpt-6-(sol|luna)|o\d", configuration_updates=False),
    Rule(model=r"gpt-5(-|$)", efforts=("minimal", *_LOW_TO_HIGH)),
    # At the effort "none" they do take sampling parameters.
    Rule(model=r"gpt-(5\.|6)", thinking_switch="effort", sampling=None),
    Rule(model=r"gpt-5\.1", efforts=("none", *_LOW_TO_HIGH)),
    Rule(model=r"gpt-5\.[2-5]", efforts=("none", *_LOW_TO_XHIGH)),
    Rule(model=r"gpt-(5\.[6-9]|6)", efforts=("none", *_LOW_TO_MAX)),
    Rule(model=r"gpt-(5\.[3-9]|[6-9])", message_phase=True),
    Rule(model=_GPT_ALWAYS_REASONS, efforts=_LOW_TO_MAX, thinking_switch="none", sampling=False),
    Rule(model=r"gpt-5.*-(codex|pro)", thinking_switch="none"),
    Rule(model=r"gpt-5(\.1)?-codex", efforts=_LOW_TO_HIGH),
    Rule(model=r"gpt-5\.(1-codex-max|2-codex)", efforts=_LOW_TO_XHIGH),
    Rule(model=r"gpt-5-pro", efforts=("high",)),
    Rule(model=r"gpt-5\.[2-5]-pro", efforts=("medium", "high", "xhigh")),
    Rule(model=r"gpt-\d.*-chat", reasoning=False, thinking_switch="none", max_output_tokens=16_384),
    Rule(kind="chat", model=r"gpt-5\.[45]", effort_with_tools="omitted"),
    Rule(kind="chat", model=r"gpt-(5\.[6-9]|6)", effort_with_tools="none"),
    # These take tools on Responses only, and their own error says so.
    Rule(kind="chat", model=_GPT_ALWAYS_REASONS, effort_with_tools="omitted"),
    Rule(
        model=r"gpt-oss", reasoning=True, efforts=_LOW_TO_HIGH, thinking_switch="none", images=False
    ),
    # Other vendors' models.
    Rule(model=r".*claude", think_tags=False, shared_window=False),
    Rule(("openrouter",), model=r"claude", cache_control=True),
    Rule(("openrouter",), effort_with_tools="any"),
    Rule((None,), model=r"deepseek", reasoning_placeholder=""),
    Rule(
        ("deepseek", "openrouter", None),
        model=_DEEPSEEK_V4,
        reasoning=True,
        efforts=_LOW_TO_MAX,
        thinking_switch="effort",
        forced_tool="without_thinking",
    ),
    Rule(("deepseek", None), "chat", _DEEPSEEK_V4, thinking_switch="thinking"),
    Rule(("deepseek",), model=r"deepseek-reasoner", forced_tool="auto"),
    Rule(("deepseek",), model=r"deepseek-v4-pro", images=False),
    # Moonshot fixes the sampling parameters, and treats empty reasoning as missing.
    Rule(("moonshot",), model=r"kimi-k(2\.|[3-9])", sampling=False, reasoning_placeholder=" "),
    Rule(("moonshot",), model=r"kimi-k2-thinking", reasoning_placeholder=" "),
    Rule(
        ("moonshot",),
        model=r"kimi-k2\.[56]",
        thinking_switch="thinking",
        forced_tool="without_thinking",
    ),
    Rule(
        ("moonshot",),
        model=r"kimi-k[3-9]",
        reasoning=True,
        efforts=("low", "high", "max"),
        forced_tool="required",
    ),
    Rule(("minimax",), model=r"minimax-m2", images=False),
    Rule(("minimax",), model=r"minimax-m3$", thinking_switch="thinking"),
    Rule(("groq",), model=r"llama", reasoning=False),
    Rule(("groq",), model=r"llama-3\.[13]", images=False, max_output_tokens=32_768),
    Rule(("groq",), model=r"llama-4", max_output_tokens=8_192),
    Rule(("groq",), model=r"gpt-oss", structured_output="json_schema", max_output_tokens=65_536),
    Rule(("groq",), model=r"qwen3", thinking_switch="effort", max_output_tokens=16_384),
    Rule(("groq",), model=r"qwen3\.8", reasoning=True, structured_output="json_schema"),
]


@lru_cache(maxsize=1024)
def dialect_of(provider: str | None, kind: Kind, model: str) -> dialect.Dialect:
    name = model.lower().rpartition("/")[2].removeprefix("ft:")
    values: dict[str, Any] = {}
    for rule in RULES:
        if rule.applies(provider, kind, name):
            values |= rule.values
    return dialect.Dialect(**values)


class Accepts(Section):
    """What the server accepts. Overrides the built-in rules for its preset and model."""

    images: bool | None = None
    """Whether it reads images."""
    image_urls: bool | None = None
    """Whether it fetches an image that is given by URL."""
    documents: bool | None = None
    """Whether it reads PDF files."""
    cache_control: bool | None = None
    """Whether it accepts Claude's cache markers in a translated request."""
    system_messages: bool | None = None
    """Whether it accepts a system message after the first. If not, that becomes user text."""
    developer_role: bool | None = None
    """Whether it accepts Chat's developer role. If not, that becomes system."""
    message_phase: bool | None = None
    """Whether it accepts the phase of an assistant's message, on Responses."""
    configuration_updates: bool | None = None
    """Whether it accepts an effort in a configuration_update item, on Responses."""
    prompt_cache_key: bool | None = None
    """Whether it accepts the prompt_cache_key field."""
    service_tier: bool | None = None
    """Whether it accepts the service tier that a client asks for."""
    parallel_tool_calls: bool | None = None
    """Whether it accepts the parallel_tool_calls field."""
    stream_options: bool | None = None
    """Whether it accepts the stream_options field, which asks a Chat stream to report usage."""
    sampling: bool | None = None
    """Whether it accepts temperature, top_p and the penalties."""
    stop: bool | None = None
    """Whether it accepts stop sequences."""
    reasoning: bool | None = None
    """Whether it accepts the reasoning effort that a client asks for."""
    efforts: Annotated[list[dialect.Effort], Field(min_length=1)] | None = None
    """The efforts that it accepts. Others become the nearest of these. Implies reasoning = true."""
    effort_with_tools: dialect.EffortWithTools | None = None
    """What the effort may be in a request with tools: any, omitted, or the value "none"."""
    thinking_switch: dialect.ThinkingSwitch | None = None
    """What turns thinking off: a thinking field, the effort "none", or nothing."""
    think_tags: bool | None = None
    """Whether a reply that starts with <think> holds reasoning there."""
    reasoning_content: bool | None = None
    """Whether it accepts the reasoning_content field in a past assistant message."""
    reasoning_placeholder: str | None = None
    """The reasoning_content for a past message that has none, if the server demands one."""
    thought_signatures: bool | None = None
    """Whether it demands Gemini's thought signature on each past call."""
    forced_tool: dialect.ForcedTool | None = None
    """How a tool call can be forced: by name, only without thinking, as required, or not at all."""
    max_call_id_length: Annotated[Positive, Field(ge=32)] | None = None
    """The longest tool call id that it accepts. A longer one is replaced."""
    structured_output: dialect.StructuredOutput | None = None
    """How Chat gets a schema: as json_schema, or in the prompt with or without JSON mode."""
    max_tokens_field: dialect.MaxTokensField | None = None
    """The name of its output limit field, on Chat."""
    max_output_tokens: Positive | None = None
    """Its output limit. A request for more is lowered to this."""
    shared_window: bool | None = None
    """Whether the prompt and the output limit together must fit in the context window."""

    def applied_to(self, built_in: dialect.Dialect) -> dialect.Dialect:
        values = self.model_dump(exclude_none=True)
        if self.efforts:
            values = {"reasoning": True} | values | {"efforts": tuple(self.efforts)}
        return replace(built_in, **values)
