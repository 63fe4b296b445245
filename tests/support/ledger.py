"""Rows for tests, and a ledger that holds them."""

import time

from shunt.config import paths
from shunt.store import calls
from shunt.store.schema import LedgerRow
from shunt.store.spool import Batch, Spool
from shunt.store.stores import Store
from shunt.store.writer import LedgerWriter
from shunt.wire.ids import hashed

OPUS, SONNET = "claude-opus-5-6", "claude-sonnet-5-6"


def row(**changes) -> LedgerRow:
    """A routine turn of the session "s1", just now."""
    usual = LedgerRow(
        time=time.time(),
        session=hashed("s1"),
        agent=None,
        client=None,
        span_type="turn",
        kind="main",
        model="claude-auto",
        target=SONNET,
        upstream="anthropic",
        tier="efficient",
        source="fall_open",
        flip=False,
        signals='{"severity": 0.0}',
        reason="Nothing is wrong",
        status=200,
        input_tokens=100,
        output_tokens=50,
        cache_read_tokens=800,
        cache_write_5m_tokens=60,
        cache_write_1h_tokens=40,
        cost_usd=1.0,
        baseline_usd=3.0,
        first_byte_ms=200.0,
        total_ms=900.0,
    )
    return usual._replace(**changes)


def record(*rows: LedgerRow, retention_days: int | None = None) -> LedgerWriter:
    writer = LedgerWriter(paths.ledger_file(), retention_days)
    for each in rows:
        writer.write(each)
    writer.close()
    return writer


def recorded() -> list[LedgerRow]:
    with Store().reading() as ledger:
        return list(calls.since(ledger, 0, None))


def record_in(store, rows=(), refusals=(), projects=(), retention_days=None):
    """In either store, as a daemon would."""
    if store.url:
        from shunt.store.postgres.writer import BatchWriter

        writer = BatchWriter(store.postgres, Spool(paths.spool_folder()))
        batch = Batch(list(rows), list(refusals), list(projects))
        writer.write(batch, None)
        while not writer.prune(retention_days):
            pass
        assert writer.failure is None
        return
    local = LedgerWriter(paths.ledger_file(), retention_days)
    local.tried.wait()
    local.pause()
    for write, each in (
        (local.write, rows),
        (local.write_refusal, refusals),
        (local.set_project, projects),
    ):
        for one in each:
            write(one)
    local.close()
    assert local.problem is None
