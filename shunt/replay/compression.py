"""Opening a transcript, whether it is plain, gzipped or zstd-compressed."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from shunt.replay.lines import MAX_BYTES, DamagedTranscript
from shunt.wire.codings import Decoder
from shunt.wire.errors import ApiError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

SUFFIXES = (".gz", ".zst")

_CHUNK_BYTES = 64 * 1024
# zstd's second pattern is a skippable frame, which pzstd writes first.
_MAGIC = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)")
# As much as the zstd program itself accepts.
_WINDOW_MEGABYTES = 128
# Logs compress about tenfold. Enough is always allowed for an overlong line to get its own error.
_MAX_RATIO = 500
_ALWAYS_ALLOWED_BYTES = MAX_BYTES + 1024 * 1024


class BadArchive(DamagedTranscript):
    """A compressed file is damaged, cut short, or a decompression bomb."""


def plain_name(path: Path) -> Path:
    """The path that the file had before it was compressed."""
    return path.with_suffix("") if path.suffix in SUFFIXES else path


def decompressed(file: BinaryIO) -> BinaryIO:
    """Detects compression from the first bytes, so pipes work too. Reads raise `BadArchive`."""
    return io.BufferedReader(_PieceReader(_pieces(file)), _CHUNK_BYTES)


@contextmanager
def open_log(path: Path) -> Iterator[BinaryIO]:
    with path.open("rb") as file:
        yield decompressed(file)


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    chunk = file.read(_CHUNK_BYTES)
    magic = _MAGIC.match(chunk)
    decoder = Decoder(magic.lastgroup if magic else None, "file", _WINDOW_MEGABYTES)
    read = expanded = 0
    try:
        while chunk:
            read += len(chunk)
            for piece in filter(None, decoder.feed(chunk)):
                expanded += len(piece)
                if expanded > max(_ALWAYS_ALLOWED_BYTES, _MAX_RATIO * read):
                    raise BadArchive(
                        f"it expands to over {_MAX_RATIO} times its size; "
                        "if it really is a log, decompress it first"
                    )
                yield piece
            chunk = file.read(_CHUNK_BYTES)
        decoder.end()
    except ApiError as error:
        raise BadArchive(error.message) from None


class _PieceReader(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._piece = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if count := self._piece.readinto(buffer):
            return count
        self._piece = io.BytesIO(next(self._pieces, b""))
        return self._piece.readinto(buffer)
