"""A message's role and blocks, with its text left undecoded."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from msgspec import Raw, Struct

from shunt.wire import jsonio
from shunt.wire.jsonio import Fields

_ABSENT = Raw(b"")


class Block(Struct, gc=False):
    """A content block's small fields. The large ones are views into the request's bytes."""

    type: str = ""
    id: str = ""
    name: str = ""
    tool_use_id: str = ""
    is_error: Any = None
    signature: Raw = _ABSENT
    data: Raw = _ABSENT
    cache_control: Any = None
    text: Raw = _ABSENT
    thinking: Raw = _ABSENT
    input: Raw = _ABSENT
    content: Raw = _ABSENT
    source: Raw = _ABSENT


class Outline(Struct, gc=False):
    role: str = ""
    content: list[Block] | str = ""
    output_config: Any = None

    @property
    def blocks(self) -> Sequence[Block]:
        return () if isinstance(self.content, str) else self.content


def blocks_in(messages: Iterable[Outline]) -> list[Block]:
    contents = [message.content for message in messages]
    return list(chain.from_iterable([each for each in contents if type(each) is list]))


def outline_of(message: Raw | bytes) -> Outline:
    """Any malformed part is left blank."""
    regular: Outline | None = jsonio.decode_or(message, Outline, None)
    if regular:
        return regular
    fields = jsonio.decode_or(message, Fields, {})
    blocks = jsonio.decode_or(fields.get("content"), list[Raw], [])
    return Outline(
        jsonio.decode_or(fields.get("role"), str, ""),
        jsonio.decode_or(fields.get("content"), str, None)
        or [jsonio.decode_or(block, Block, Block()) for block in blocks],
        jsonio.decode_or(fields.get("output_config"), Any, None),
    )
