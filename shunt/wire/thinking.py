"""The two changes that shunt makes to a reply's thinking blocks."""

from shunt.wire.jsonio import Json
from shunt.wire.message import THINKING
from shunt.wire.reasoning_state import tag_signature
from shunt.wire.request import blocks_of

# The modes in which a model does not think before it answers.
THINKING_OFF = ("disabled", "between_tools")


def signature_field(block: Json) -> str:
    return "data" if block.get("type") == "redacted_thinking" else "signature"


class HideThinking:
    """Removes thinking that is bound to a prompt prefix which the client does not have."""

    def __init__(self) -> None:
        self._new_indexes: dict[int, int] = {}

    def feed(self, event: Json) -> list[Json]:
        match event:
            case {"type": "content_block_start", "index": int(at), "content_block": dict(block)}:
                if block.get("type") not in THINKING:
                    self._new_indexes[at] = len(self._new_indexes)
        if not isinstance(index := event.get("index"), int):
            return [event]
        return [event | {"index": self._new_indexes[index]}] if index in self._new_indexes else []

    def whole(self, message: Json) -> Json:
        blocks = blocks_of(message.get("content"))
        return message | {"content": [b for b in blocks if b.get("type") not in THINKING]}


class TagThinking:
    """Tags the thinking of a non-Claude Messages server with the account that produced it."""

    def __init__(self, account_id: str) -> None:
        self._account_id = account_id
        self._signatures: dict[int, str] = {}

    def feed(self, event: Json) -> list[Json]:
        match event:
            case {"type": "content_block_start", "index": int(at), "content_block": dict(block)}:
                if block.get("type") != "thinking":
                    return [event | {"content_block": self._tagged(block)}]
                self._signatures[at] = str(block.get("signature") or "")
            case {"index": int(at), "delta": {"signature": str(piece)}} if at in self._signatures:
                self._signatures[at] += piece
                return []
            case {"type": "content_block_stop", "index": int(at)} if at in self._signatures:
                signature = tag_signature(self._account_id, self._signatures.pop(at))
                delta = {"type": "signature_delta", "signature": signature}
                return [{"type": "content_block_delta", "index": at, "delta": delta}, event]
        return [event]

    def whole(self, message: Json) -> Json:
        return message | {"content": [*map(self._tagged, blocks_of(message.get("content")))]}

    def _tagged(self, block: Json) -> Json:
        if block.get("type") not in THINKING:
            return block
        field = signature_field(block)
        return block | {field: tag_signature(self._account_id, str(block.get(field) or ""))}


ThinkingFilter = HideThinking | TagThinking
