"""Training a prefill router: a ridge regression from an encoder's vector to each model's score."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from shunt.config.trained import FORMAT_VERSION, Checkpoint, Head
from shunt.embedding.outcomes import OutcomesError, OutcomeTable
from shunt.embedding.quality import Matrix
from shunt.embedding.vector_cache import VectorCache
from shunt.routing import prefill

# The largest makes a head give the training mean, which is right where the vectors tell nothing.
_PENALTIES = np.logspace(0, 8, 33)
_MIN_PROMPTS = 3


class HeadTrainer:
    def __init__(self, encoder: str, cache: VectorCache) -> None:
        self._encoder = encoder
        self._cache = cache

    def vectors(self, prompts: Sequence[str]) -> Iterator[list[float]]:
        return self._cache.vectors([prefill.encoder_input(prompt) for prompt in prompts])

    def fit(self, outcomes: OutcomeTable, vectors: Matrix) -> Checkpoint:
        # Repeats become one row. Left out one at a time, each would be predicted from its twin.
        distinct, groups, counts = np.unique(
            vectors, axis=0, return_inverse=True, return_counts=True
        )
        if len(distinct) < _MIN_PROMPTS:
            raise OutcomesError(
                f"{outcomes.source}: cross-validation needs at least {_MIN_PROMPTS} prompts that "
                f"the encoder tells apart, and there are {len(distinct)}. Add rows."
            )
        scores = [
            np.bincount(groups.ravel(), each) / counts for each in np.array(outcomes.scores).T
        ]
        # A few dimensions of a hidden state are far larger than the rest.
        scaler = StandardScaler().fit(distinct)
        ridge = RidgeCV(_PENALTIES, alpha_per_target=True)
        ridge.fit(scaler.transform(distinct), np.transpose(scores))
        weights = ridge.coef_ / scaler.scale_
        biases = ridge.intercept_ - weights @ scaler.mean_
        heads = list(map(Head, weights.tolist(), biases.tolist(), ridge.alpha_.tolist()))
        size, columns = vectors.shape[1], outcomes.columns
        return Checkpoint(FORMAT_VERSION, self._encoder, size, columns, outcomes.mean_scores, heads)

    def expected_scores(self, trained: Checkpoint, vectors: Matrix) -> Matrix:
        return np.array([prefill.expected_scores(trained, vector.tolist()) for vector in vectors])
