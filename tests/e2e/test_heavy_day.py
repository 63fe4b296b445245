"""The heaviest day of the public logs, against a metered plan."""

import pytest

from benchmarks.conserving import heaviest_days, play
from tests.support.shared import DATA, needs_shared


@needs_shared
@pytest.mark.real
def test_conserving_serves_more_turns_before_the_first_refusal():
    [turns] = heaviest_days(DATA / "logs-with-text" / "claude-code", 1).values()
    need = play(turns, conserve=False)
    off, on = (play(turns, conserve=c, left_of_week_usd=need.usd * 0.7) for c in (False, True))
    assert off.served < on.served < need.served == len(turns)
