"""What `stats` and the pages say beside the ledger's sums: how far they can be trusted."""

from collections.abc import Iterator

from shunt import amounts
from shunt.store import totals
from shunt.store.ledger import Ledger
from shunt.store.totals import LedgerTotals


def without_payer(
    ledger: Ledger, total: LedgerTotals, since: float, project: str | None = None
) -> LedgerTotals | None:
    """The sums of the calls that an earlier version recorded without `billing`, for `notes`."""
    if not total.subscription_cost:
        return None
    return totals.grouped(ledger, "billing", since, project).get(None)


def notes(total: LedgerTotals, assumed: list[str], older: LedgerTotals | None) -> Iterator[str]:
    """The `older` calls were recorded without who paid for them."""
    if total.unknown_costs:
        yield (
            f"No price is known for {amounts.counted(total.unknown_costs, 'call')}; "
            f"the others cost {amounts.dollars(total.known_cost)}. "
            "Set [models.price] for a model to price its future calls."
        )
    if more := max(total.unknown_savings - total.unknown_costs, 0):
        yield f"The saving leaves out {amounts.counted(more, 'call')} with an unpriced baseline."
    if missing := total.unknown_cheap_tiers:
        yield (
            f"The cheap tier's figure leaves out {amounts.counted(missing, 'call')}, "
            "unpriced or recorded by an earlier version."
        )
    if total.estimated_calls:
        yield (
            f"{amounts.dollars(total.estimated_cost)} of the spending is estimated, for "
            f"{amounts.counted(total.estimated_calls, 'call')} that reported no final usage."
        )
    if assumed:
        yield f"Assumed from an older model's price: {', '.join(assumed)}."
    if total.subscription_cost:
        unknown = older.paid_usd if older else 0
        earlier = f" An earlier version recorded the other {amounts.dollars(unknown)}."
        yield (
            f"These are list prices. A subscription covered "
            f"{amounts.dollars(total.subscription_cost)} of the spending, "
            f"and {amounts.dollars(total.paid_usd - unknown)} was paid otherwise."
            f"{earlier if unknown else ''}"
        )
    else:
        yield "These are list prices; a subscription uses up quota instead."
    yield "The saving is net of judge calls, discarded replies and cache rewrites."
    yield "The estimates assume that any model would take the same turns and tokens."
