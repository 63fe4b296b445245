"""What a request needs from a model: context size, images, documents and provider-run tools."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from shunt.wire import jsonio
from shunt.wire.jsonio import Json
from shunt.wire.outline import Block, Outline, blocks_in
from shunt.wire.reasoning_state import SIGNATURE_PREFIX
from shunt.wire.request import Request

BYTES_PER_TOKEN = 4
BYTES_PER_DENSE_TOKEN = 3
_TOKENS_PER_ATTACHMENT = 1500
_OPENING_BRACKET = ord("[")
_PROVIDER_TOOLS = ("web_search", "web_fetch", "code_execution", "advisor", "mcp_toolset")


class Needs(Protocol):
    @property
    def tokens(self) -> int: ...

    @property
    def has_images(self) -> bool: ...

    @property
    def has_documents(self) -> bool: ...

    @property
    def provider_tool(self) -> str | None:
        """A tool that only Anthropic's servers can run, if the request is useless without it."""

    def exceeds(self, window: int) -> bool:
        """Whether the prompt is clearly too long for this context window."""


class Contents(NamedTuple):
    """What some messages hold. Base64 data and signatures are not text."""

    text_bytes: int = 0
    attachments: int = 0
    has_images: bool = False
    # A file, such as a PDF. A document of plain text is only text.
    has_documents: bool = False

    def extended(self, messages: Sequence[Outline]) -> "Contents":
        size = sum([len(each.content) for each in messages if type(each.content) is str])
        # Not through `with_nested`, which takes 50% longer on a long history.
        blocks, nested = blocks_in(messages), list[Block]()
        for block in [block for block in blocks if block.content]:
            if _holds_blocks(block):
                nested += _inner_blocks(block)
            else:
                size += len(block.content)
        size += sum(len(b.content) for b in nested if b.content and not _holds_blocks(b))
        blocks += nested
        size += sum([len(block.text) + len(block.input) + len(block.name) for block in blocks])
        media = [block for block in blocks if block.type in ("image", "document")]
        return Contents(
            self.text_bytes + size,
            self.attachments + len(media),
            self.has_images or any(block.type == "image" for block in media),
            self.has_documents or any(_is_a_file(b) for b in media if b.type == "document"),
        )

    def tokens(self, other_bytes: int = 0) -> int:
        """An estimate from the size of the text, plus `other_bytes` from outside the messages."""
        text = (self.text_bytes + other_bytes) // BYTES_PER_TOKEN
        return text + self.attachments * _TOKENS_PER_ATTACHMENT

    def since(self, earlier: "Contents") -> "Contents":
        """The sizes of what has been added."""
        text = max(self.text_bytes - earlier.text_bytes, 0)
        return Contents(text, max(self.attachments - earlier.attachments, 0))


class RequestNeeds:
    def __init__(self, request: Request) -> None:
        self._request = request

    @property
    def tokens(self) -> int:
        sizes = self._request.sizes
        return self._contents.tokens(sizes.get("system", 0) + sizes.get("tools", 0))

    @property
    def most_tokens(self) -> int:
        """A high estimate, allowing for dense text, of the tokens on a model other than Claude."""
        has_media = self.has_images or self.has_documents
        unsent = sum(map(_claude_thinking_size, self._request.blocks))
        size = self.tokens * BYTES_PER_TOKEN if has_media else self._request.size - unsent
        return size // BYTES_PER_DENSE_TOKEN

    @property
    def has_images(self) -> bool:
        return self._contents.has_images

    @property
    def has_documents(self) -> bool:
        return self._contents.has_documents

    @property
    def provider_tool(self) -> str | None:
        tools = self._request.tools
        remote = [str(tool.name) for tool in tools if str(tool.type).startswith(_PROVIDER_TOOLS)]
        if not remote:
            return None
        chosen = (self._request.get("tool_choice", Json) or {}).get("name")
        if chosen in remote:
            return str(chosen)
        return remote[0] if len(remote) == len(tools) else None

    def exceeds(self, window: int) -> bool:
        return self._request.size > window and clearly_exceeds(self.tokens, window)

    @property
    def _contents(self) -> Contents:
        return self._request.history.summary(Contents)


def clearly_exceeds(estimated_tokens: int, window: int) -> bool:
    return estimated_tokens > 1.1 * window


def _is_a_file(document: Block) -> bool:
    # As a `Block`, a source gives its type without its data being decoded.
    source = jsonio.decode_or(document.source, Block, None)
    return source is not None and source.type not in ("text", "content")


def _claude_thinking_size(block: Block) -> int:
    signature = block.signature or block.data
    prefix = SIGNATURE_PREFIX.encode()
    # The first byte is the opening quote.
    if not signature or memoryview(signature)[1 : 1 + len(prefix)] == prefix:
        return 0
    return len(signature) + len(block.thinking)


def _holds_blocks(block: Block) -> bool:
    return memoryview(block.content)[0] == _OPENING_BRACKET


def _inner_blocks(result: Block) -> list[Block]:
    inner: list[Block] = jsonio.decode_or(result.content, list[Block], [])
    return inner


def with_nested(blocks: Sequence[Block]) -> Iterator[Block]:
    """Each block, and after a tool result the blocks inside it."""
    for block in blocks:
        yield block
        if block.content and _holds_blocks(block):
            yield from _inner_blocks(block)
