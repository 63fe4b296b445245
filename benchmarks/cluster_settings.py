"""Cross-validate the embedding router's training settings on one table of outcomes.

python benchmarks/cluster_settings.py TRAIN.csv [--vectors CACHE.npy]
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.model_selection import RepeatedKFold

from shunt.config.extra import DEFAULT_EMBEDDER
from shunt.embedding.clusters import ClusterSettings, ClusterTrainer
from shunt.embedding.outcomes import OutcomeTable, read_outcomes
from shunt.embedding.quality import Matrix, measure

DENSITIES = (0.5, 1.0, 2.0)
# The first is as good as no sharing of rows: each cluster's plain mean.
SOFTNESSES = (0.001, 0.05, 0.075, 0.1, 0.15)


def vectors_of(outcomes: OutcomeTable, cache: Path | None) -> Matrix:
    if cache and cache.exists():
        return np.load(cache)
    vectors = np.array(list(ClusterTrainer(DEFAULT_EMBEDDER).vectors(outcomes.prompts)))
    if cache:
        np.save(cache, vectors)
    return vectors


def cross_validate(
    outcomes: OutcomeTable, vectors: Matrix, settings: ClusterSettings
) -> list[float]:
    def part(rows: np.ndarray) -> tuple[OutcomeTable, Matrix]:
        prompts = [outcomes.prompts[row] for row in rows]
        scores = [outcomes.scores[row] for row in rows]
        return replace(outcomes, prompts=prompts, scores=scores), vectors[rows]

    def apgr(seen: np.ndarray, held_out: np.ndarray) -> float:
        trainer = ClusterTrainer(DEFAULT_EMBEDDER, settings)
        trained, (test, test_vectors) = trainer.fit(*part(seen)), part(held_out)
        return measure(
            trained.mean_scores, test, trainer.expected_scores(trained, test_vectors)
        ).apgr

    folds = RepeatedKFold(n_splits=5, n_repeats=2, random_state=0).split(vectors)
    return [apgr(seen, held_out) for seen, held_out in folds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--vectors", type=Path, help="keep this table's embeddings between runs")
    arguments = parser.parse_args()
    outcomes = read_outcomes(arguments.table)
    vectors = vectors_of(outcomes, arguments.vectors)
    print("density  softness   APGR  deviation between folds")
    for density, softness in product(DENSITIES, SOFTNESSES):
        folds = cross_validate(outcomes, vectors, ClusterSettings(density, softness))
        print(f"{density:7}  {softness:8}  {np.mean(folds):.3f}  {np.std(folds):.3f}", flush=True)


if __name__ == "__main__":
    main()
