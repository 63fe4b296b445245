"""Making a history that other models wrote acceptable to a Messages upstream."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Raw

from shunt.wire import edits, jsonio
from shunt.wire.message import THINKING
from shunt.wire.outline import Block, Outline, blocks_in
from shunt.wire.reasoning_state import SIGNATURE_PREFIX, untag_signature
from shunt.wire.request import Request, text_block
from shunt.wire.thinking import signature_field
from shunt.wire.tool_ids import CallIdMap, short_hash

_VALID_ID = re.compile(r"[a-zA-Z0-9_-]+")
_BLANK_TEXT = re.compile(rb'"(?: |\\[nrt])*+"')
_NOT_BY_CLAUDE = re.compile(rb'"(?:"|%s)' % re.escape(SIGNATURE_PREFIX).encode())

# New values for a block's fields, or None to leave the block out.
_Change = dict[str, str] | None


class Validity(NamedTuple):
    """A quick way to see that no repair is needed, which is true of nearly every history."""

    call_ids: frozenset[str] = frozenset()
    # Its call ids are valid and unique, and no text is blank.
    is_valid: bool = True
    has_reasoning: bool = False
    # Some of that reasoning is another model's.
    not_by_claude: bool = False

    def extended(self, messages: Sequence[Outline]) -> "Validity":
        blocks = blocks_in(messages)
        added = [block.id for block in blocks if block.type == "tool_use"]
        ids = self.call_ids.union(filter(_VALID_ID.fullmatch, added))
        has_blank = any(map(_BLANK_TEXT.fullmatch, [b.text for b in blocks if b.type == "text"]))
        reasoning = [block for block in blocks if block.type in THINKING]
        return Validity(
            ids,
            self.is_valid and len(ids) == len(self.call_ids) + len(added) and not has_blank,
            self.has_reasoning or bool(reasoning),
            self.not_by_claude or any(_reasoning_for(None, block) is None for block in reasoning),
        )


def repair(request: Request, account_id: str | None) -> Request:
    """Drop empty text and other accounts' reasoning, and make tool ids valid and unique.

    `account_id` identifies the model's vendor and account, and is None for Claude. A history that
    needs no repair is returned as it is.
    """
    validity = request.history.summary(Validity)
    changes_reasoning = validity.not_by_claude if account_id is None else validity.has_reasoning
    if validity.is_valid and not changes_reasoning:
        return request
    changes: dict[int, dict[int, _Change]] = {}
    calls = CallIdMap(partial(_valid_id, Counter()))
    for index, message in enumerate(request.outline):
        for position, block in enumerate(message.blocks):
            change: _Change = {}
            if block.type == "tool_use":
                if (fresh := calls.call(block.id)) != block.id:
                    change = {"id": fresh}
            elif block.type == "tool_result":
                if (fresh := calls.result(block.tool_use_id)) != block.tool_use_id:
                    change = {"tool_use_id": fresh}
            elif block.type == "text":
                change = None if _BLANK_TEXT.fullmatch(memoryview(block.text)) else {}
            elif block.type in THINKING:
                change = _reasoning_for(account_id, block)
            if change != {}:
                changes.setdefault(index, {})[position] = change
    contents = {index: _apply(request, index, wanted) for index, wanted in changes.items()}
    return edits.with_contents(request, contents)


def _valid_id(seen: Counter[str], given: str) -> str:
    """Depends on earlier calls alone, so that a longer history gets the same ids."""
    repeat = seen[given]
    seen[given] += 1
    if not repeat and _VALID_ID.fullmatch(given):
        return given
    return "toolu_" + short_hash(f"{repeat}:{given}", 24)


def _reasoning_for(account_id: str | None, block: Block) -> _Change:
    signature: Raw = block.signature or block.data
    if account_id is None:
        return None if not signature or _NOT_BY_CLAUDE.match(memoryview(signature)) else {}
    payload = untag_signature(jsonio.decode_or(signature, str, None), account_id)
    return None if payload is None else {signature_field({"type": block.type}): payload}


def _apply(request: Request, index: int, changes: dict[int, _Change]) -> list[object]:
    content: list[object] = []
    for position, block in enumerate(edits.content_of(request, index)):
        if (change := changes.get(position, {})) is not None:
            content.append({**edits.fields_of(block), **change} if change else block)
    return content or [text_block("(no content)")]
