"""What a set of pages is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from shunt.amounts import comparable_digits
from shunt.config.table import RouteTable
from shunt.replay.totals import ReplayTotals
from shunt.reports.experiments import Comparison
from shunt.reports.known_evals import KnownEval
from shunt.store import totals
from shunt.store.ledger import Ledger
from shunt.store.totals import LedgerTotals
from shunt.web.links import FileLinks, ServedLinks
from shunt.web.tier_styles import TierStyles
from shunt.wire.jsonio import Json


class Evidence(NamedTuple):
    comparisons: Sequence[Comparison] = ()
    # The experiments whose comparison is missing, or lacks the latest calls.
    pending: Sequence[str] = ()
    evals: Sequence[KnownEval] = ()


class ReplayFacts(NamedTuple):
    totals: ReplayTotals
    caveats: Sequence[str]
    # The start of each task's prompt, by session and task number.
    prompts: Mapping[tuple[str | None, int], str]


@dataclass(frozen=True)
class Site:
    ledger: Ledger
    # None if the config cannot be read.
    table: RouteTable | None
    # Both are Unix time.
    since: float
    now: float
    links: ServedLinks | FileLinks = field(default_factory=FileLinks)
    # The running daemon's, as `status --json` has it.
    status: Json | None = None
    replay: ReplayFacts | None = None

    @property
    def is_served(self) -> bool:
        return isinstance(self.links, ServedLinks)

    @property
    def member(self) -> str | None:
        """The client that the pages are confined to. It is shown no path of this machine."""
        return self.ledger.client

    def digits(self, total: LedgerTotals) -> int:
        """For the main amounts, as many as `replay` or `stats` prints."""
        return comparable_digits(total.known_baseline) if self.replay else 2

    @cached_property
    def tiers(self) -> TierStyles:
        return TierStyles(self.table, totals.keys_of(self.ledger, "tier"))
