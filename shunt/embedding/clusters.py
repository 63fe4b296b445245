"""Training a cluster router: k-means over the prompts' embeddings, and each cluster's scores."""

import math
import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from shunt.config.trained import FORMAT_VERSION, TrainedCluster, TrainedModel
from shunt.embedding.embedder import Embedder, load, portable_name
from shunt.embedding.outcomes import OutcomeTable
from shunt.embedding.quality import Matrix

_LABEL_LENGTH = 60
_DECIMALS = 5
# Each cluster gets this many extra rows at the table's mean, so no single row sets its score.
_PRIOR_ROWS = 1.0


class ClusterSettings(NamedTuple):
    """The defaults did best in benchmarks/cluster_settings.py."""

    # The number of clusters, as a multiple of the square root of the number of rows.
    density: float = 1.0
    # The softmax temperature with which a row's weight is shared among nearby centres.
    softness: float = 0.075


class ClusterTrainer:
    def __init__(self, embedder: str, settings: ClusterSettings | None = None) -> None:
        self._name = embedder
        self._settings = settings or ClusterSettings()

    @cached_property
    def _embedder(self) -> Embedder:
        return load(self._name, download=True)

    def vectors(self, prompts: Sequence[str]) -> Iterator[list[float]]:
        """Uses every core."""
        embed = self._embedder.embed
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            yield from pool.map(lambda prompt: embed([prompt])[0], prompts)

    def fit(self, outcomes: OutcomeTable, vectors: Matrix) -> TrainedModel:
        settings, embedder = self._settings, portable_name(self._name)
        centres = _centres(vectors, math.ceil(settings.density * math.sqrt(len(vectors))))
        similarity = vectors @ centres.T
        sizes = np.bincount(similarity.argmax(axis=1), minlength=len(centres))
        # Neighbouring clusters share their rows, which evens out the noise of pass-or-fail scores.
        weights = np.exp((similarity - similarity.max(axis=1, keepdims=True)) / settings.softness)
        weights /= weights.sum(axis=1, keepdims=True)
        prior = _PRIOR_ROWS * np.array(outcomes.mean_scores)
        totals = weights.T @ np.array(outcomes.scores) + prior
        scores = totals / (weights.sum(axis=0)[:, np.newaxis] + _PRIOR_ROWS)
        clusters = [
            TrainedCluster(
                centre=centres[index].round(_DECIMALS).tolist(),
                scores=scores[index].round(_DECIMALS).tolist(),
                size=int(sizes[index]),
                label=_label(outcomes.prompts[similarity[:, index].argmax()]),
            )
            for index in np.argsort(-sizes, kind="stable")
            if sizes[index]
        ]
        return TrainedModel(
            FORMAT_VERSION, embedder, outcomes.columns, outcomes.mean_scores, clusters
        )

    def expected_scores(self, trained: TrainedModel, vectors: Matrix) -> Matrix:
        """For each vector, the scores of the nearest cluster: what the router would use."""
        centres = np.array([cluster.centre for cluster in trained.clusters])
        scores = np.array([cluster.scores for cluster in trained.clusters])
        expected: Matrix = scores[(vectors @ centres.T).argmax(axis=1)]
        return expected


def _centres(vectors: Matrix, count: int) -> Matrix:
    with warnings.catch_warnings():
        # Repeated prompts can leave a cluster empty, and `fit` drops those.
        warnings.simplefilter("ignore", ConvergenceWarning)
        means = KMeans(min(count, len(vectors)), n_init=3, random_state=0).fit(vectors)
    centres: Matrix = means.cluster_centers_
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    return centres


def _label(prompt: str) -> str:
    return " ".join(prompt.split())[:_LABEL_LENGTH]
