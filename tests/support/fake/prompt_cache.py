"""A provider's prompt cache, which a changed prefix, model or top-level effort loses."""

import hashlib
import json
from collections.abc import Iterator
from itertools import takewhile

from tests.support.fake.exchange import Json, Request, Usage
from tests.support.fake.seals import get_prompt_segments

# Fixed sizes, so that two runs of one conversation have equal costs.
_INSTRUCTION_TOKENS, _MESSAGE_TOKENS = 10_000, 100
_UNCACHED_TOKENS = 3
_OUTPUT_TOKENS = 400


def get_effort_updates(request: Request) -> list[str]:
    return [level for item in _get_history(request) if (level := _get_effort(item))]


def get_effective_effort(request: Request) -> str | None:
    """The last update's effort, or else the top-level one."""
    return [_get_effort(request.json), *get_effort_updates(request)][-1]


class PromptCache:
    def __init__(self) -> None:
        self._prefix_digests: set[str] = set()

    def compute_usage(self, request: Request, base_tokens: int = 0) -> Usage:
        """Stores the request's prefixes. `base_tokens` count as part of the instructions."""
        digests = list(_digest_prefixes(request))
        hit_count = len(list(takewhile(self._prefix_digests.__contains__, digests)))
        self._prefix_digests.update(digests)
        sizes = [_INSTRUCTION_TOKENS + base_tokens] + [_MESSAGE_TOKENS] * (len(digests) - 1)
        read_tokens, missed_tokens = sum(sizes[:hit_count]), sum(sizes[hit_count:])
        if request.api == "messages":
            return Usage(_UNCACHED_TOKENS, _OUTPUT_TOKENS, read_tokens, missed_tokens)
        return Usage(missed_tokens, _OUTPUT_TOKENS, read_tokens)


def _digest_prefixes(request: Request) -> Iterator[str]:
    body = request.json
    thinking_mode = (body.get("thinking") or {}).get("type")
    effort = _get_initial_effort(request)
    settings = request.model, request.credential, effort, thinking_mode, body.get("speed")
    digest = hashlib.sha256(repr(settings).encode())
    for segment, item in zip(_get_segments(request), [{}, *_get_history(request)], strict=True):
        digest.update(json.dumps(segment, sort_keys=True).encode())
        # An update with no text is part of the prefix, and has no tokens.
        if item.get("content") or not _get_effort(item):
            yield digest.hexdigest()


def _get_segments(request: Request) -> list[object]:
    if request.api == "messages":
        return get_prompt_segments(request)
    instructions = request.json.get("instructions"), request.json.get("tools")
    # Item ids and metadata are not rendered into the prompt.
    hidden_keys = {"id", "internal_chat_message_metadata_passthrough"}
    items = [
        {key: item[key] for key in item.keys() - hidden_keys} for item in _get_history(request)
    ]
    return [instructions, *items]


def _get_initial_effort(request: Request) -> str | None:
    """The top-level effort, unless a Claude message replaces it before the first reply.

    Claude Code changes its top-level effort together with each update, and keeps its cache.
    """
    opening = takewhile(lambda m: m["role"] != "assistant", request.json.get("messages") or [])
    return next(filter(None, map(_get_effort, opening)), _get_effort(request.json))


def _get_history(request: Request) -> list[Json]:
    history = request.json.get("messages") or request.json.get("input") or []
    return [{"role": "user", "content": history}] if isinstance(history, str) else history


def _get_effort(holder: Json) -> str | None:
    settings = holder.get("output_config") or holder.get("reasoning") or {}
    return settings.get("effort") or holder.get("reasoning_effort")
