"""What the team has spent in each day and month, and what its turns under way have reserved."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from shunt.store import caps
from shunt.store.caps import Cost, Reservation, TeamSpending
from shunt.store.postgres import notifications
from shunt.store.postgres.database import Connection

# A daemon that has been silent for this long has no turns any more.
_SILENT = "now() - interval '10 seconds'"


class SpendingReport(NamedTuple):
    """What one daemon tells the others, and asks of them."""

    daemon: str
    reservations: Sequence[Reservation]
    # Those that have caps of their own.
    clients: Sequence[str]
    now: float
    # A cap is near, so the others should not wait to look.
    is_urgent: bool


def add(connection: Connection, costs: Iterable[Cost]) -> None:
    """Days and months are those of this machine's time zone."""
    sums = sorted(
        (period, client or "", count, usd)
        for (period, client, count), usd in caps.summed(costs).items()
        if usd
    )
    if sums:
        connection.execute(
            "INSERT INTO spending SELECT * FROM "
            "unnest(%s::text[], %s::text[], %s::text[], %s::float8[]) "
            "ON CONFLICT (period, client, count) DO UPDATE SET usd = spending.usd + excluded.usd",
            list(map(list, zip(*sums, strict=True))),
        )


def exchange(connection: Connection, report: SpendingReport) -> TeamSpending:
    connection.execute(
        "INSERT INTO reservations VALUES (%s, now(), %s) "
        "ON CONFLICT (daemon) DO UPDATE SET seen = now(), turns = excluded.turns",
        (report.daemon, msgspec.json.encode(report.reservations).decode()),
    )
    if report.is_urgent:
        notifications.send(connection, notifications.SpendingChanged(report.daemon))
    # One statement, or a turn that ends meanwhile could be in neither part.
    [[spent, others]] = connection.execute(
        "SELECT (SELECT json_agg(json_build_array(period, client, count, usd)) FROM spending "
        "WHERE period = ANY(%s) AND client = ANY(%s)), "
        f"ARRAY(SELECT turns FROM reservations WHERE daemon != %s AND seen > {_SILENT})",
        (list(caps.month_and_day(report.now)), ["", *report.clients], report.daemon),
    )
    return TeamSpending(
        {(period, client or None, count): usd for period, client, count, usd in spent or ()},
        [each for turns in others for each in msgspec.json.decode(turns, type=list[Reservation])],
        len(others) + 1,
    )


def forget_silent_daemons(connection: Connection) -> None:
    connection.execute(f"DELETE FROM reservations WHERE seen < {_SILENT} - interval '1 hour'")
