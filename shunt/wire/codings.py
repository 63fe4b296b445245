"""Decompression of gzip and zstd in bounded pieces, so that a bomb cannot fill the memory."""

import sys
import zlib
from collections.abc import Iterator

from shunt.wire.errors import ApiError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PIECE_BYTES = 256 * 1024
# HTTP allows zstd a window of 8 MB (RFC 9659). A frame may ask for gigabytes.
_HTTP_WINDOW_MEGABYTES = 8
# The limit on gzip members or zstd frames, since even a tiny one needs a new decompressor.
_MAX_MEMBERS = 10_000


class Decoder:
    """Undoes one `content-encoding`. Raises `ApiError`: 415 if unknown, 400 if damaged."""

    def __init__(
        self, coding: str | None, noun: str = "body", window_megabytes: int = _HTTP_WINDOW_MEGABYTES
    ) -> None:
        """`noun` names the data in error messages. `window_megabytes` is a power of two."""
        self._coding = (coding or "identity").strip().lower()
        if self._coding not in ("identity", "gzip", "x-gzip", "zstd"):
            raise ApiError(415, f"content-encoding {coding!r} is not supported; use gzip or zstd")
        self._name = f"the {self._coding} {noun}"
        self._window_megabytes = window_megabytes
        self._member: zlib._Decompress | zstd.ZstdDecompressor | None = None
        self._members = 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self._coding == "identity":
            yield data
            return
        try:
            yield from self._inflate(data)
        except (zlib.error, zstd.ZstdError):
            too_wide = f", or needs a window of over {self._window_megabytes} MB"
            or_else = too_wide if self._coding == "zstd" else ""
            raise ApiError(400, f"{self._name} is damaged{or_else}") from None

    def end(self) -> None:
        if self._member:
            raise ApiError(400, f"{self._name} is cut short")

    def _inflate(self, data: bytes) -> Iterator[bytes]:
        more_to_come = False
        while data or more_to_come:
            member = self._member = self._member or self._next_member()
            piece = member.decompress(data, _PIECE_BYTES)
            yield piece
            if member.eof:
                data, more_to_come, self._member = member.unused_data, False, None
            else:
                data = getattr(member, "unconsumed_tail", b"")
                more_to_come = len(piece) == _PIECE_BYTES

    def _next_member(self) -> "zlib._Decompress | zstd.ZstdDecompressor":
        self._members += 1
        if self._members > _MAX_MEMBERS:
            raise ApiError(400, f"{self._name} has over {_MAX_MEMBERS:,} parts")
        if self._coding == "zstd":
            log = (self._window_megabytes << 20).bit_length() - 1
            return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: log})
        return zlib.decompressobj(wbits=31)
