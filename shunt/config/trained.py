"""The files that `shunt train` writes for the cluster and prefill routers: plain JSON."""

from typing import TypeVar

from msgspec import Struct, json

FORMAT_VERSION = 1


class TrainedCluster(Struct, frozen=True):
    # Of unit length, like the embeddings, so a dot product is a cosine.
    centre: list[float]
    # The expected score of each of the file's columns, in their order.
    scores: list[float]
    size: int
    # The start of the training prompt nearest to the centre.
    label: str


class TrainedModel(Struct, frozen=True):
    format_version: int
    embedder: str
    columns: list[str]
    mean_scores: list[float]
    clusters: list[TrainedCluster]

    def __post_init__(self) -> None:
        widths = {len(self.mean_scores), *(len(cluster.scores) for cluster in self.clusters)}
        if widths != {len(self.columns)} or len({len(c.centre) for c in self.clusters}) != 1:
            raise ValueError("its clusters are missing or differ in size")


class Head(Struct, frozen=True):
    """A linear model from the encoder's vector, at unit length, to one column's expected score."""

    weights: list[float]
    bias: float
    # The ridge penalty that cross-validation chose.
    penalty: float


class Checkpoint(Struct, frozen=True):
    format_version: int
    encoder: str
    # The length of the encoder's vectors.
    size: int
    columns: list[str]
    mean_scores: list[float]
    heads: list[Head]

    def __post_init__(self) -> None:
        counts = {len(self.mean_scores), len(self.heads)}
        if counts != {len(self.columns)} or {len(h.weights) for h in self.heads} != {self.size}:
            raise ValueError("its heads do not match its columns and its size")


Trained = TypeVar("Trained", TrainedModel, Checkpoint)


class _Header(Struct):
    format_version: int
    embedder: str | None = None
    encoder: str | None = None


def parse(data: bytes, shape: type[Trained]) -> Trained:
    """Raises `ValueError`."""
    text = data.decode("utf-8-sig")
    header = json.decode(text, type=_Header)
    if header.format_version > FORMAT_VERSION:
        raise ValueError(f"its format version {header.format_version} needs a newer shunt")
    if header.encoder and shape is TrainedModel:
        raise ValueError("it is a prefill router's checkpoint")
    if header.embedder and shape is Checkpoint:
        raise ValueError("it is a cluster router's model file")
    return json.decode(text, type=shape)
