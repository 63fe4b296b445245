"""What `shunt compare` shows: the experiment that was named, or else the latest."""

from typing import NamedTuple

from shunt.config.problems import suggest
from shunt.failure import Failure
from shunt.reports.experiments import Arm, Comparison, SessionTotals, compare
from shunt.reports.json_values import from_json
from shunt.store import calls
from shunt.store.ledger import Ledger
from shunt.wire.json_type import Json

_NO_EXPERIMENT = (
    "no experiment has recorded a call yet; give an entry of the config a [models.experiment] "
    "table with a `name` and a `control`, then use that id"
)


class ChosenExperiment(NamedTuple):
    comparison: Comparison
    other_experiments: list[str]

    @classmethod
    def read(cls, document: Json) -> "ChosenExperiment":
        given = document["comparison"]
        tested, control = (
            Arm(arm["control"], [from_json(SessionTotals, each) for each in arm["assigned"]])
            for arm in (given["tested"], given["control"])
        )
        left_out = given["sessions_in_both_arms"], given["tasks_cut"]
        comparison = Comparison(given["name"], tested, control, *left_out)
        return cls(comparison, document["other_experiments"])


def choose_experiment(ledger: Ledger, name: str | None, since: float) -> ChosenExperiment:
    """Raises `Failure` if no call of it is recorded."""
    if not (names := calls.experiments_since(ledger, 0)):
        raise Failure(_NO_EXPERIMENT)
    if name is not None and name not in names:
        raise Failure(f'no call is recorded for an experiment "{name}"; {suggest(name, names)}')
    result = compare(ledger, name or names[0], since)
    return ChosenExperiment(result, [other for other in names if other != result.name])
