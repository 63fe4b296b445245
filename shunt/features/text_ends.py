"""The start and the end of a long text or JSON string, without reading what lies between."""

import json
import re

from msgspec import Raw, Struct

from shunt.wire import jsonio

# Stands where text was left out.
GAP = "\n\u2026\n"

# A list of blocks that is longer than this is not parsed.
LONG_LIST_BYTES = 16_384

_END_BLOCKS = 4
_EXCERPT_CHARS = 80
_STRING = rb'((?:[^"\\]++|\\.?)*+)'
_REST_OF_STRING = re.compile(rb"\A" + _STRING)
_TEXT_FIELD = re.compile(rb'"text": ?"' + _STRING)
_LONGEST_ESCAPE = len(r"\u0000")
_ESCAPE_AT_END = re.compile(rb"\\(?:u[0-9a-fA-F]{0,3})?\Z")
_DECODER = json.JSONDecoder(strict=False)


class _TextBlock(Struct, gc=False):
    text: Raw = Raw(b"")


def is_list(raw: Raw) -> bool:
    return bytes(memoryview(raw)[:1]) == b"["


def content_ends(content: Raw, head: int, tail: int) -> str:
    """The ends of a tool result's text, whether it is a string or a list of blocks."""
    if not is_list(content):
        return string_ends(content, head, tail)
    if len(content) > LONG_LIST_BYTES:
        return _list_ends(memoryview(content), head, tail)
    blocks: list[_TextBlock] = jsonio.decode_or(content, list[_TextBlock], [])
    del blocks[_END_BLOCKS:-_END_BLOCKS]
    return text_ends("\n".join([string_ends(b.text, head, tail) for b in blocks]), head, tail)


def _list_ends(view: memoryview, head: int, tail: int) -> str:
    """Searches for the fields, which is safe because a quote inside a string is escaped."""
    end = _from_whole_escape(bytes(view[-tail:]))
    first = _TEXT_FIELD.findall(bytes(view[:head]))
    last = [_REST_OF_STRING.findall(end)[0], *_TEXT_FIELD.findall(end)]
    return GAP.join("\n".join(map(unescape, texts)) for texts in (first, last))


def _from_whole_escape(cut: bytes) -> bytes:
    """A cut inside a run of backslashes hides which of them begin an escape."""
    return cut.lstrip(b"\\")[1:]


def excerpt_of(text: str) -> str:
    """The start of a prompt or a command, on one line."""
    return " ".join(text[: 2 * _EXCERPT_CHARS].split())[:_EXCERPT_CHARS]


def text_ends(text: str, head: int, tail: int) -> str:
    return text if len(text) <= head + tail + len(GAP) else text[:head] + GAP + text[-tail:]


def string_ends(raw: Raw, head: int, tail: int) -> str:
    """About `head` bytes from the start and `tail` from the end. Any other value gives ""."""
    view = memoryview(raw)
    if bytes(view[:1]) != b'"':
        return ""
    if len(view) <= head + tail + 2:
        return unescape(bytes(view[1:-1]))
    end = _from_whole_escape(bytes(view[-tail - 1 : -1]))
    return unescape(bytes(view[1 : head + 1])) + GAP + unescape(end)


def unescape(escaped: bytes) -> str:
    """The text of a JSON string that has no quotes around it, and may stop inside an escape."""
    if b"\\" not in escaped:
        return escaped.decode(errors="replace")
    # Once escaped backslashes are blanked out, every remaining backslash begins an escape.
    if b"\\" in escaped[-_LONGEST_ESCAPE:]:
        blanked = escaped.replace(b"\\\\", b"  ")
        if partial := _ESCAPE_AT_END.search(blanked, max(len(blanked) - _LONGEST_ESCAPE, 0)):
            escaped = escaped[: partial.start()]
    text = escaped.decode(errors="replace")
    try:
        return str(_DECODER.raw_decode(f'"{text}"')[0])
    except ValueError:
        return text
