from pathlib import Path

import numpy as np
import pytest

from shunt.embedding.outcomes import OutcomesError, OutcomeTable
from shunt.embedding.quality import measure

# The expected scores of the large and the small model.
HARD, EASY = [1, 0], [1, 1]


def quality(expected, small_scores):
    scores = [[1, score] for score in small_scores]
    test = OutcomeTable(Path("test.csv"), ["large", "small"], [""] * len(scores), scores)
    return measure([1, 0.5], test, np.array(expected))


@pytest.mark.parametrize(
    ("expected", "apgr"), [([HARD, EASY], 0.75), ([EASY, HARD], 0.25), ([HARD, HARD], 0.5)]
)
def test_apgr_of_a_right_a_wrong_and_a_blind_router(expected, apgr):
    assert quality(expected, [0, 1]).apgr == pytest.approx(apgr)


def test_the_curve_runs_from_the_cheapest_model_to_the_dearest():
    result = quality([HARD, EASY], [0, 1])
    assert (result.cheapest, result.dearest) == ("small", "large")
    points = [(point.share, point.quality, point.random) for point in result.curve[::5]]
    assert points == [(0, 0.5, 0.5), (0.5, 1, 0.75), (1, 1, 1)]


def test_a_test_without_a_gap_is_refused():
    with pytest.raises(OutcomesError, match="no quality gap"):
        quality([HARD, EASY], [1, 1])
