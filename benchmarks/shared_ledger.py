"""Time the reports over ten million rows in PostgreSQL: a month of a thousand developers."""

import os
import tempfile
import time
from contextlib import closing
from typing import get_args

from benchmarks.ledger_speed import time_command
from shunt.config import paths
from shunt.store import totals
from shunt.store.stores import Store
from shunt.store.totals import Grouping
from tests.support.postgres import Postgres, query

ROWS = 10_000_000
DAYS = 30
STEP = 100_000
# A third of the developers work at any time, each in a session of a hundred calls.
FILL = """
INSERT INTO calls (
    time, session, client, span_type, kind, model, target, upstream, tier, tier_name, source, flip,
    signals, reason, status, input_tokens, output_tokens, cache_read_tokens, cache_write_5m_tokens,
    cache_write_1h_tokens, cost_usd, baseline_usd, cheap_tier_usd, first_byte_ms, total_ms, outcome,
    task, housekeeping, project, branch, billing
)
SELECT %(start)s + n * %(seconds)s, left(md5(session::text), 12), 'client-' || client,
    (ARRAY['turn', 'turn', 'turn', 'router.judge'])[1 + n %% 4], 'main', 'claude-auto',
    (ARRAY['claude-haiku-5-5', 'claude-sonnet-5-6', 'claude-opus-5-6'])[tier], 'anthropic',
    'efficient', (ARRAY['haiku', 'sonnet', 'opus'])[tier],
    (ARRAY['sticky', 'start', 'climb', 'execute', 'plan'])[1 + n %% 5], (random() < 0.05)::int,
    '{"severity":0.7,"spinning":0,"exploring":1,"production_intensity":0.0}',
    'Grep failed, and nothing was edited in the last 3 turns', 200, 3, random() * 2000,
    random() * 100000, random() * 4000, 0, random() / 20, random() / 15, random() / 25, 700, 4000,
    'ok', 1 + n / 3330 %% 10, 0, 'project-' || client %% 200, 'branch-' || session %% 5000, 'key'
FROM generate_series(%(first)s::bigint, %(last)s) AS n, LATERAL (
    SELECT n / 33300 * 333 + n %% 333 AS session, n / 99900 %% 3 * 333 + n %% 333 AS client,
        1 + n / 7 %% 3 AS tier
) AS whose
"""


def fill(url: str) -> None:
    began = time.time()
    with closing(Store(url)) as store:
        for first in range(0, ROWS, STEP):
            times = {"start": began - DAYS * 86400, "seconds": DAYS * 86400 / ROWS}
            with store.postgres.transaction(None) as connection:
                connection.execute(FILL, times | {"first": first, "last": first + STEP - 1})
    query(url, "VACUUM ANALYZE")
    [[size]] = query(url, "SELECT pg_database_size(current_database())")
    print(f"{ROWS:,} rows, {size / 1e6:.0f} MB, written in {time.time() - began:.0f} s")


def measure(url: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ["SHUNT_HOME"] = home
        paths.default_config().write_text(f'[store]\nurl = "{url}"\n')
        time_command("stats")
        time_command("stats", "--since", "all")
        # It begins in the middle of a day, whose calls have to be summed one by one.
        since = f"{DAYS * 24 - 12}h"
        for by in get_args(Grouping):
            time_command("stats", "--since", since, "--by", by)
        time_command("stats", "--since", since, "--project", "project-7")
    with closing(Store(url)) as store, store.reading("client-7") as ledger:
        began = time.perf_counter()
        calls = sum(group.calls for group in totals.grouped(ledger, "model", 0).values())
        print(f"{time.perf_counter() - began:5.2f} s  the query for one member's {calls:,} calls")


def main() -> None:
    with Postgres({}) as server:
        fill(url := server.new_database())
        measure(url)


if __name__ == "__main__":
    main()
