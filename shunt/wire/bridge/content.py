"""Converting text, images and documents between Messages blocks and OpenAI's content parts."""

import base64
from collections.abc import Iterable
from typing import NamedTuple

from shunt.wire.dialect import Dialect
from shunt.wire.json_values import object_at, string_at
from shunt.wire.jsonio import Json
from shunt.wire.request import blocks_of, text_block

NO_VISION = "[An image was left out: this model cannot see images.]"

_PDF = "application/pdf"


class Attachment(NamedTuple):
    # A web address, or a `data:` URL.
    url: str
    # None for an image.
    filename: str | None = None

    @property
    def inline(self) -> bool:
        return self.url.startswith("data:")


class CacheMarker(NamedTuple):
    """Claude's `cache_control`, placed after the last part that it caches."""

    control: Json


ContentPart = str | Attachment | CacheMarker


def cache_marker_of(block: Json, dialect: Dialect) -> list[CacheMarker]:
    control = object_at(block, "cache_control")
    return [CacheMarker(control)] if control and dialect.cache_control else []


def placeholder(what: str) -> str:
    """The text that replaces content which the model cannot receive."""
    return f"[Content of type {what} was left out: it cannot be sent to this model.]"


def join_text(parts: Iterable[object]) -> str:
    return "\n\n".join(part for part in parts if isinstance(part, str))


def read_block(block: Json, dialect: Dialect, dropped: list[str]) -> list[ContentPart]:
    """The parts of a block in a user message or a tool result."""
    kind = string_at(block, "type")
    if kind == "text":
        return _texts(block, "text")
    source = object_at(block, "source")
    if kind == "image" and not dialect.images:
        dropped.append("image")
        return [NO_VISION]
    url = _url_of(source)
    if kind == "image" and url and (dialect.image_urls or url.startswith("data:")):
        return [Attachment(url)]
    if kind == "document" and url and dialect.documents:
        return [*_texts(block, "title", "context"), Attachment(url, "document.pdf")]
    if kind == "document" and source.get("type") in ("text", "content"):
        inner = source.get("data") or source.get("content")
        return [*_texts(block, "title", "context"), *_read_inner(inner, dialect, dropped)]
    if kind == "search_result":
        inner = block.get("content")
        return [*_texts(block, "title", "source"), *_read_inner(inner, dialect, dropped)]
    dropped.append(f"{kind} block")
    return [placeholder(kind)]


def image_url_of(part: Json) -> str:
    """Chat nests an image part's URL in an object, and Responses does not."""
    return string_at(object_at(part, "image_url"), "url") or string_at(part, "image_url")


def image_block(url: str) -> Json | None:
    return {"type": "image", "source": _source_of(url)} if url else None


def document_block(file: Json) -> Json | None:
    """Convert an OpenAI file part. None unless it is a PDF or text, which Messages accepts."""
    data = string_at(file, "file_data")
    if data and not data.startswith("data:"):
        data = f"data:{_PDF};base64,{data}"
    url = data or string_at(file, "file_url")
    source = _source_of(url)
    if source.get("media_type", "").startswith("text/"):
        try:
            return text_block(base64.b64decode(source["data"]).decode(errors="replace"))
        except ValueError:
            return None
    usable = url and source.get("media_type", _PDF) == _PDF
    return {"type": "document", "source": source} if usable else None


def _texts(block: Json, *names: str) -> list[ContentPart]:
    return [text for name in names if (text := string_at(block, name))]


def _read_inner(content: object, dialect: Dialect, dropped: list[str]) -> list[ContentPart]:
    flat = (block for block in blocks_of(content) if block.get("type") in ("text", "image"))
    return [part for block in flat for part in read_block(block, dialect, dropped)]


def _url_of(source: Json) -> str:
    if source.get("type") == "base64":
        return f"data:{string_at(source, 'media_type')};base64,{string_at(source, 'data')}"
    return string_at(source, "url")


def _source_of(url: str) -> Json:
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    head, _, data = url.removeprefix("data:").partition(",")
    return {"type": "base64", "media_type": head.partition(";")[0], "data": data}
