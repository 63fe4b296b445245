"""The intervals, on known cases and in simulations from real costs."""

import random

import pytest

from benchmarks.intervals import SIMULATIONS, SIZES, measure, read_tasks
from shunt.reports import intervals
from shunt.reports.intervals import MIN_SESSIONS, MIN_TASKS, Estimate
from tests.support.shared import DATA, needs_shared


def sessions(count, scale=1.0, seed=0):
    chance = random.Random(seed)
    return [(scale * chance.lognormvariate(0, 1), 1) for _ in range(count)]


def test_a_rate_that_never_varied_still_has_an_interval():
    same = intervals.paired_difference([(1, 1)] * 10)
    assert (same.estimate, same.direction) == (0, 0) and same.low < -0.2 and same.high > 0.2
    never = intervals.difference_of_rates([(0, 3)] * 20, [(0, 3)] * 20)
    assert never.low < -0.02 and never.high > 0.02


def test_too_few_give_an_interval_but_no_direction():
    for tasks, direction in ((MIN_TASKS - 1, 0), (MIN_TASKS, 1)):
        assert intervals.paired_difference([(1, 0)] * tasks).direction == direction
        assert intervals.paired_ratio([(3 + n % 2, 1) for n in range(tasks)]).direction == direction
    for count, direction in ((MIN_SESSIONS - 1, 0), (MIN_SESSIONS, -1)):
        found = intervals.ratio_of_means(sessions(100), sessions(count, 50))
        assert found.high < 1 and found.direction == direction
    assert intervals.paired_ratio([(2, 1)]) == Estimate(2)
    assert intervals.paired_ratio([]) == intervals.paired_difference([]) == Estimate()


def test_rounding_is_no_difference():
    assert intervals.paired_ratio([(0.1 + 0.2, 0.3)] * 50).direction == 0


def test_one_dear_task_is_no_verdict():
    assert intervals.paired_ratio([(1, 1.05)] * 29 + [(100, 1)]).direction == 0


def test_more_comparisons_take_more_evidence_and_keep_the_interval():
    shares = [(1, 0)] * 14 + [(0, 1)] * 4 + [(1, 1)] * 30
    alone, among_many = (intervals.paired_difference(shares, count) for count in (1, 10))
    assert (alone.direction, among_many.direction) == (1, 0) and alone[:3] == among_many[:3]


def test_a_large_sample_gets_the_normal_interval():
    # Each mean's relative error is sqrt((e - 1) / 20,000).
    found = intervals.ratio_of_means(sessions(20_000), sessions(20_000, seed=1))
    assert found.high / found.estimate - 1 == pytest.approx(0.026, rel=0.15)


def test_the_sessions_needed_follow_the_spread():
    # The deviation is half the mean: 2 * 0.5 ** 2 * ((1.96 + 0.84) / ln 0.8) ** 2 is 79 an arm.
    arm = [(1, 1), (3, 1)] * 20
    assert 80 + intervals.more_sessions_needed(arm, arm) == pytest.approx(2 * 79, rel=0.05)
    assert intervals.more_sessions_needed(sessions(5000), sessions(5000)) == 0
    assert intervals.more_sessions_needed([(1, 1)] * 8, [(1, 1)] * 2) == 90
    assert intervals.more_sessions_needed(sessions(9), sessions(1)) is None


@needs_shared
@pytest.mark.real
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", SIMULATIONS)
def test_they_are_honest_on_real_costs(name, size):
    tasks = read_tasks(DATA / "outcomes/swe-bench-costs.csv")
    shares = measure(SIMULATIONS[name], tasks, size, trials=200)
    # Two standard errors of so many trials are 3 points.
    assert shares.falsely_declared <= 0.08
    if shares.declared:
        assert min(shares.cost_covered, shares.rate_covered) >= 0.91
    assert shares.declared > 0.7 or size < 200
