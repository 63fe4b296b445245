"""An encoder's vectors, saved as they come so that training can resume."""

import hashlib
import os
import secrets
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunt.config import paths
from shunt.failure import Failure

# Gives a unit vector for each text.
Encode = Callable[[Sequence[str]], list[list[float]]]

# Few enough that a slow server shows progress, and that none refuses the request.
_BATCH_TEXTS = 8
# One model's vectors for a text differ by rounding, which leaves their cosine above this.
_SAME_MODEL_COSINE = 0.999
_STORED_TYPE = "<f4"
_TABLE = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, run TEXT, vector BLOB)"


class _Row(NamedTuple):
    run: str
    vector: NDArray[np.float32]


class VectorCache:
    """A SQLite file of vectors, by a hash of their text.

    An encoder's id does not show that its server now runs another model. So each row names the run
    that saved it, and a run takes over another's rows only if one of them still comes out the same.
    """

    def __init__(self, path: Path, encode: Encode) -> None:
        self._path = path
        self._encode = encode
        self._run = secrets.token_hex(8)
        self._size = 0

    def vectors(self, texts: Sequence[str]) -> Iterator[list[float]]:
        """Each text's, in order. Only those that the file lacks are encoded."""
        try:
            os.close(paths.private(str(self._path), os.O_CREAT))
            with closing(sqlite3.connect(self._path)) as database:
                database.execute(_TABLE)
                self._take_over_rows(database, texts)
                for start in range(0, len(texts), _BATCH_TEXTS):
                    batch = texts[start : start + _BATCH_TEXTS]
                    try:
                        yield from self._batch_vectors(database, batch)
                    except Failure as failure:
                        raise Failure(
                            f"{failure}\nThat was at prompts {start + 1} to {start + len(batch)} "
                            f"of {len(texts)}. Once it is fixed, the same command resumes there."
                        ) from None
        except sqlite3.Error as error:
            raise Failure(f"cannot use {self._path}: {error}. Delete it to start over.") from None

    def _take_over_rows(self, database: sqlite3.Connection, texts: Sequence[str]) -> None:
        samples = {row.run: (text, row.vector) for text in texts if (row := _read(database, text))}
        samples.pop(self._run, None)
        for run, (text, saved) in samples.items():
            (fresh,) = self._encode_at_one_size([text])
            if len(saved) == len(fresh) and np.dot(saved, fresh) > _SAME_MODEL_COSINE:
                with database:
                    database.execute("UPDATE vectors SET run = ? WHERE run = ?", [self._run, run])

    def _batch_vectors(
        self, database: sqlite3.Connection, texts: Sequence[str]
    ) -> list[list[float]]:
        rows = {text: _read(database, text) for text in texts}
        found = {text: row.vector for text, row in rows.items() if row and row.run == self._run}
        if missing := [text for text in rows if text not in found]:
            found |= zip(missing, self._encode_at_one_size(missing), strict=True)
            new = [(_key(text), self._run, found[text].tobytes()) for text in missing]
            with database:
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", new)
        return [found[text].tolist() for text in texts]

    def _encode_at_one_size(self, texts: Sequence[str]) -> list[NDArray[np.float32]]:
        vectors = self._encode(texts)
        self._size = self._size or len(vectors[0])
        if other := next((len(each) for each in vectors if len(each) != self._size), None):
            raise Failure(
                f"the encoder gave vectors of size {self._size}, and then of size {other}. "
                "Keep one model behind its id."
            )
        return [np.array(vector, _STORED_TYPE) for vector in vectors]


def _read(database: sqlite3.Connection, text: str) -> _Row | None:
    row = database.execute("SELECT run, vector FROM vectors WHERE key = ?", [_key(text)]).fetchone()
    return _Row(row[0], np.frombuffer(row[1], _STORED_TYPE)) if row else None


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
