"""What `shunt stats` shows: the period's sums by group, and what its experiments have found."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from shunt.reports import spending
from shunt.reports.json_values import from_json
from shunt.store import calls, totals
from shunt.store.ledger import Ledger
from shunt.store.totals import Grouping, LedgerTotals
from shunt.wire.json_type import Json

if TYPE_CHECKING:
    from shunt.config.table import RouteTable

# Each name takes a query, so only the costliest sessions get one.
_NAMED_SESSIONS = 1000

# Quarter hours add up to the days of any time zone. Each one's key is its start, in Unix time.
StatsGrouping = Literal[Grouping, "quarter_hour"]


class Group(NamedTuple):
    key: str | None
    totals: LedgerTotals
    # These three are of a session's first call.
    project: str | None = None
    branch: str | None = None
    started: float | None = None


class ExperimentResult(NamedTuple):
    name: str
    # As `stats --json` lists it.
    summary: Json
    # In words. None while there is no verdict.
    finding: str | None


class Stats(NamedTuple):
    groups: list[Group]
    # The calls that were recorded without who paid for them, if a subscription paid for any.
    without_payer: LedgerTotals | None
    assumed_prices: list[str]
    experiments: list[ExperimentResult]

    @classmethod
    def read(cls, document: Json) -> "Stats":
        older = document["without_payer"]
        return from_json(
            cls,
            document,
            groups=[
                from_json(Group, each, totals=from_json(LedgerTotals, each["totals"]))
                for each in document["groups"]
            ],
            without_payer=older and from_json(LedgerTotals, older),
            experiments=[from_json(ExperimentResult, each) for each in document["experiments"]],
        )

    @property
    def total(self) -> LedgerTotals:
        return LedgerTotals.sum(group.totals for group in self.groups)

    def by_local_day(self) -> "Stats":
        """For groups that are quarter hours."""
        days = totals.by_local_day({int(str(each.key)): each.totals for each in self.groups})
        return self._replace(groups=[Group(*day) for day in days.items()])


def gather_stats(
    ledger: Ledger, table: "RouteTable | None", since: float, by: StatsGrouping, project: str | None
) -> Stats:
    sums: dict[str | None, LedgerTotals]
    if by == "quarter_hour":
        quarters = totals.by_quarter_hour(ledger, since, project)
        sums = {str(start): each for start, each in quarters.items()}
    else:
        sums = totals.grouped(ledger, by, since, project)
    models = sums if by == "model" else totals.grouped(ledger, "model", since, project)
    groups = [Group(*group) for group in sums.items()]
    if by == "session":
        groups[:_NAMED_SESSIONS] = (_named(ledger, group) for group in groups[:_NAMED_SESSIONS])
    return Stats(
        groups,
        spending.without_payer(ledger, LedgerTotals.sum(sums.values()), since, project),
        table.with_assumed_price(filter(None, models), time.time()) if table else [],
        # An experiment's verdict is over all of its projects.
        list(_experiments(ledger, since)) if project is None else [],
    )


def _named(ledger: Ledger, session: Group) -> Group:
    if not (first := session.key and calls.first_of_session(ledger, session.key)):
        return session
    return session._replace(project=first.project, branch=first.branch, started=first.time)


def _experiments(ledger: Ledger, since: float) -> Iterator[ExperimentResult]:
    """Each that ran in the period, over all of its sessions."""
    for name in calls.experiments_since(ledger, since):
        from shunt.reports import experiment_text, experiments  # Loads numpy.

        result = experiments.compare(ledger, name)
        finding = experiment_text.measured(result) if result.verdict.is_measured else None
        yield ExperimentResult(name, result.summary_json(), finding)
