"""One question through each official SDK, with the answer in common terms."""

import json
import ssl
from typing import NamedTuple

import anthropic
import openai

_PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}}
_FUNCTION = {"name": "Read", "parameters": _PARAMETERS}
# A client's own context would load the system's certificates, which takes longer than its call.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Answer(NamedTuple):
    model: str
    text: str
    calls: list
    stop: str
    # All input, the cached part of it, and the output.
    tokens: tuple


def _options(sdk):
    return {
        "api_key": "dummy",
        "max_retries": 0,
        "http_client": sdk.DefaultHttpxClient(verify=_TLS),
    }


def _messages(url, model, question, stream, tools):
    messages = anthropic.Anthropic(base_url=url, **_options(anthropic)).messages
    asked = {"model": model, "max_tokens": 300, "messages": [{"role": "user", "content": question}]}
    asked |= {"tools": [{"name": "Read", "input_schema": _PARAMETERS}]} if tools else {}
    if stream:
        with messages.stream(**asked) as events:
            reply = events.get_final_message()
    else:
        reply = messages.create(**asked)
    usage, cached = reply.usage, reply.usage.cache_read_input_tokens or 0
    return Answer(
        reply.model,
        "".join(block.text for block in reply.content if block.type == "text"),
        [(block.name, block.input) for block in reply.content if block.type == "tool_use"],
        reply.stop_reason,
        (usage.input_tokens + cached, cached, usage.output_tokens),
    )


def _responses(url, model, question, stream, tools):
    responses = openai.OpenAI(base_url=f"{url}/v1", **_options(openai)).responses
    asked = {"model": model, "input": question, "store": False, "max_output_tokens": 300}
    asked |= {"tools": [{"type": "function", "strict": False, **_FUNCTION}]} if tools else {}
    if stream:
        with responses.stream(**asked) as events:
            reply = list(events)[-1].response
    else:
        reply = responses.create(**asked)
    calls = [item for item in reply.output if item.type == "function_call"]
    usage = reply.usage
    return Answer(
        reply.model,
        reply.output_text,
        [(call.name, json.loads(call.arguments)) for call in calls],
        reply.status,
        (usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens),
    )


def _chat(url, model, question, stream, tools):
    chat = openai.OpenAI(base_url=f"{url}/v1", **_options(openai)).chat.completions
    asked = {"model": model, "max_tokens": 300, "messages": [{"role": "user", "content": question}]}
    asked |= {"tools": [{"type": "function", "function": _FUNCTION}]} if tools else {}
    if stream:
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in chat.create(stream=True, stream_options={"include_usage": True}, **asked):
            state.handle_chunk(chunk)
        reply = state.current_completion_snapshot
    else:
        reply = chat.create(**asked)
    [choice], usage = reply.choices, reply.usage
    functions = [call.function for call in choice.message.tool_calls or ()]
    return Answer(
        reply.model,
        choice.message.content or "",
        [(function.name, json.loads(function.arguments)) for function in functions],
        choice.finish_reason,
        (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens),
    )


_SDKS = {"anthropic": _messages, "responses": _responses, "chat": _chat}
KINDS = list(_SDKS)


def ask(kind, url, model, question="Hello", *, stream, tools=True):
    return _SDKS[kind](url, model, question, stream, tools)
