"""OpenAI's embeddings API, which shunt calls for a prefill router. No client can call it."""

import math
from collections.abc import Sequence

from msgspec import Struct

from shunt.wire import jsonio
from shunt.wire.api import Outbound
from shunt.wire.jsonio import BadJson, Json
from shunt.wire.usage import CHAT_COUNTS, usage_from_openai


class _Item(Struct):
    embedding: list[float]
    index: int = 0


class _Reply(Struct):
    data: list[_Item]
    usage: Json | None = None


def write_request(model: str, texts: Sequence[str]) -> Outbound:
    return Outbound([jsonio.encode({"model": model, "input": texts})], _Reader(len(texts)))


def vectors_of(message: Json) -> list[list[float]]:
    """From what the request's reader made of the reply: one for each text, at unit length."""
    vectors: list[list[float]] = message["vectors"]
    return vectors


class _Reader:
    """Reads the reply as an empty message with a usage, so that it is costed like any other."""

    def __init__(self, texts: int) -> None:
        self._texts = texts

    def feed(self, data: bytes) -> list[Json]:
        return []

    def end(self) -> list[Json]:
        return []

    def whole(self, body: bytes) -> Json:
        reply: _Reply = jsonio.decode(body, _Reply)
        vectors = [_unit(item.embedding) for item in sorted(reply.data, key=lambda i: i.index)]
        if len(vectors) != self._texts:
            raise BadJson("there is not one vector for each text")
        usage = usage_from_openai(reply.usage or {}, CHAT_COUNTS)
        return {"content": [], "usage": usage, "vectors": vectors}


def _unit(vector: list[float]) -> list[float]:
    """Servers differ in whether they normalise."""
    if not 0 < (length := math.hypot(*vector)) < math.inf:
        raise BadJson("a vector has no direction")
    return [value / length for value in vector]
