"""Signatures on thinking and encryption of reasoning, so that a change to either is noticed.

The key is fixed: every fake upstream is the same vendor, and accepts what another one made.
"""

import base64
import hmac
import json

from tests.support.fake.claude_models import claude, undated
from tests.support.fake.exchange import Json, Request, require


def blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _mac(*facts: object) -> str:
    return hmac.new(b"fake", json.dumps(facts, sort_keys=True).encode(), "sha256").hexdigest()[:32]


def _seal(*fields: str) -> str:
    return base64.b64encode(" ".join(fields).encode()).decode()


def _unmarked(items: list[Json]) -> list[Json]:
    return [{key: item[key] for key in item.keys() - {"cache_control"}} for item in items]


def get_prompt_segments(request: Request) -> list[object]:
    """What the model reads: the instructions with the tools, and then each message."""
    system_text = "\n\n".join(
        block["text"]
        for block in blocks(request.json.get("system") or [])
        if not block["text"].startswith("x-anthropic-billing-header:")
    )
    # A deferred tool is not part of the prompt until a message loads it.
    tools = [tool for tool in request.json.get("tools") or [] if not tool.get("defer_loading")]
    messages = [
        (each["role"], _unmarked(blocks(each.get("content") or [])), each.get("output_config"))
        for each in request.json.get("messages", [])
    ]
    return [(system_text, _unmarked(tools)), *messages]


def _prefix(request: Request, length: int) -> str:
    """A digest of what the model had read when it wrote message number `length`."""
    return _mac(get_prompt_segments(request)[: 1 + length])


def sign_thinking(request: Request, thinking: str) -> str:
    account_id = undated(request.model)
    return _seal(
        account_id, _mac(account_id, thinking), _prefix(request, len(request.json["messages"]))
    )


def check_thinking(request: Request, index: int, block: Json) -> None:
    """Refuse a thinking block of message `index` that the request's model would not take."""
    invalid = f"messages.{index}: Invalid `signature` in `thinking` block"
    try:
        account_id, mac, prefix = (
            base64.b64decode(block["signature"], validate=True).decode().split()
        )
    except (KeyError, ValueError):
        account_id = mac = prefix = ""
    require(mac == _mac(account_id, block.get("thinking")), invalid)
    model = claude(request.model)
    require(bool(claude(account_id)) == bool(model), f"{invalid}: another vendor made it")
    if model and model.binds_thinking and account_id == undated(request.model):
        require(prefix == _prefix(request, index), f"{invalid}: what precedes it has changed")


def encrypted_reasoning(request: Request) -> str:
    """Opaque reasoning that only the same credential can send back."""
    return "gAAAAA" + _seal(_mac(request.credential))
