"""What only the shared store has: migrations by several daemons, outages, and a password."""

import errno
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from shunt.config import paths
from shunt.config_loader import load
from shunt.failure import StoreError
from shunt.store import calls
from shunt.store.spool import Batch, Spool
from shunt.store.stores import Store
from tests.support.cli import shunt
from tests.support.ledger import record_in, row
from tests.support.postgres import PASSWORD, query

psycopg = pytest.importorskip("psycopg")
from shunt.store.postgres.writer import BatchWriter  # noqa: E402


def batch(*numbers):
    return Batch([row(input_tokens=number) for number in numbers])


def written(url):
    """The rows' numbers. Each also counts a dollar against the caps."""
    numbers = [number for (number,) in query(url, "SELECT input_tokens FROM calls ORDER BY 1")]
    spent = "SELECT sum(usd) FROM spending WHERE count = 'all' AND length(period) = 7"
    assert query(url, spent) == [(len(numbers),)]
    return numbers


@pytest.fixture
def new_writer(postgres_url):
    with closing(Store(postgres_url)) as store:
        yield lambda: BatchWriter(store.postgres, Spool(paths.spool_folder()))


def test_daemons_that_start_together_all_get_their_tables(postgres_url):
    def read(_):
        with closing(Store(postgres_url)) as store, store.reading() as ledger:
            return calls.version(ledger)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(read, range(8))) == [0] * 8
    query(postgres_url, "UPDATE shunt_format SET version = 99")
    with pytest.raises(StoreError, match="a newer shunt wrote it"):
        read(0)


def test_calls_wait_on_disk_and_a_later_process_writes_them_once(
    postgres, postgres_url, new_writer
):
    first = new_writer()
    first.write(batch(1), None)
    with postgres.stopped():
        first.write(batch(2, 3), None)
        first.close(batch(4), None)
    assert (first.spool.calls, first.calls_in_memory) == (3, 0)
    files = {path: path.read_bytes() for path in paths.spool_folder().iterdir()}
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    for number in (5, 6):
        (later := new_writer()).write(batch(number), None)
        assert (later.failure, list(paths.spool_folder().iterdir())) == (None, [])
        # As if it had been killed before it could delete them.
        for path, data in files.items():
            path.write_bytes(data)
    assert written(postgres_url) == [1, 2, 3, 4, 5, 6]


def test_a_commit_whose_answer_is_lost_is_not_repeated(postgres_url, new_writer, monkeypatch):
    writer, execute = new_writer(), psycopg.Connection.execute

    def losing(connection, statement, *values):
        cursor = execute(connection, statement, *values)
        if statement == "COMMIT":
            raise psycopg.OperationalError("server closed the connection unexpectedly")
        return cursor

    with monkeypatch.context() as lossy:
        lossy.setattr(psycopg.Connection, "execute", losing)
        writer.write(batch(1), None)
        writer.write(batch(2), None)
    assert (writer.spool.calls, written(postgres_url)) == (2, [1, 2])
    for number in range(3, 7):
        writer.write(batch(number), None)
    assert written(postgres_url) == [1, 2, 3, 4, 5, 6]
    # Those of the three that were spooled, and of the last.
    assert query(postgres_url, "SELECT count(*) FROM written_batches") == [(4,)]


def test_with_no_disk_either_calls_wait_in_memory(postgres, postgres_url, new_writer):
    paths.spool_folder().touch()
    writer = new_writer()
    with postgres.stopped():
        writer.write(batch(1, 2), None)
    assert (writer.calls_in_memory, "spool" in writer.disk_failure) == (2, True)
    writer.write(Batch(), None)
    assert (written(postgres_url), writer.disk_failure) == ([1, 2], None)


def test_a_damaged_batch_is_set_aside_and_holds_up_no_other(postgres_url, new_writer):
    spool = Spool(paths.spool_folder())
    for number in (1, 2):
        spool.add(batch(number))
    cut = min(paths.spool_folder().iterdir())
    cut.write_bytes(cut.read_bytes()[:99])
    (writer := new_writer()).write(Batch(), None)
    assert written(postgres_url) == [2]
    assert str(next(paths.spool_folder().iterdir())) in writer.spool.problem


def test_a_batch_that_cannot_be_read_now_is_written_later(postgres_url, new_writer, monkeypatch):
    Spool(paths.spool_folder()).add(batch(1))
    writer = new_writer()

    def exhausted(path, *_):
        raise OSError(errno.EMFILE, "Too many open files", str(path))

    with monkeypatch.context() as broken:
        for method in ("read_bytes", "glob"):
            broken.setattr(Path, method, exhausted)
        writer.write(batch(2), None)
        assert "Too many open files" in writer.spool.problem
        writer.write(batch(3), None)
    writer.write(Batch(), None)
    assert (written(postgres_url), writer.spool.problem) == ([1, 2, 3], None)


def test_a_database_that_cannot_hold_every_name_is_refused(postgres):
    query(postgres.url(), "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StoreError, match="LATIN1"), Store(postgres.url("latin")).reading():
        pass


def test_a_second_store_in_another_schema_leaves_the_first_alone(postgres_url, new_writer):
    new_writer().write(batch(1), None)
    query(postgres_url, "CREATE SCHEMA staging")
    with closing(Store(f"{postgres_url}?options=-csearch_path%3Dstaging,public")) as second:
        record_in(second, [row()])
    new_writer().write(batch(2), None)
    with closing(Store(postgres_url)) as first, first.reading() as ledger:
        assert calls.version(ledger) == 2


def test_a_server_that_hangs_is_given_up(postgres, postgres_url):
    with closing(Store(postgres_url)) as store:
        with store.reading():
            pass
        with (
            postgres.frozen(),
            pytest.raises(StoreError, match=r"no answer in 0\.2 s"),
            store.reading(seconds=0.2),
        ):
            pass


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:sec@ret@127.0.0.1:{port}/db",
        "postgresql://me:sec/ret@127.0.0.1:{port}/db",
        "postgresql://me:1/sec?ret@127.0.0.1:{port}/db",
        "postgresql://me:sec%ret@127.0.0.1:{port}/db",
        "postgresql://me:sec ret@127.0.0.1:{port}/db",
        "postgresql://me:secret",
        "postgresql://me:secret%e9@127.0.0.1:{port}/db",
        "mysql://me:secret@127.0.0.1:{port}/db",
        "host=127.0.0.1 port={port} password=secret",
        "postgresql://secret:secret@127.0.0.1:{port}/postgres",
        "postgresql://shunt@127.0.0.1:{port}/postgres?password=secret&sslmode=secret",
        "postgresql://shunt@127.0.0.1:{port}/postgres?password=sec&ret",
        "postgresql://shunt:{right}@127.0.0.1:{port}/{right}",
    ],
)
def test_no_part_of_a_password_is_shown(postgres, url):
    url = url.format(port=postgres.port, right=PASSWORD)
    paths.default_config().write_text(f'[store]\nurl = "{url}"\n')
    results = [shunt("check"), shunt("routes", "--json"), shunt("stats")]
    assert results[-1].code == 1
    shown = "".join(result.out + result.err for result in results)
    assert "store.url" in shown or "cannot use PostgreSQL" in shown
    words = shown.replace('"', " ").replace("'", " ").replace("@", " ").replace("%", " ").split()
    assert {"sec", "ret", "secret", PASSWORD}.isdisjoint(words)


@pytest.mark.parametrize(
    "url",
    [
        "postgres:///shunt?host=/var/run/postgresql",
        "postgresql://me:p%40ss:!$&'()*+,;=@db.example.com/shunt?sslmode=verify-full",
        "postgresql://me@[::1]:5432,standby:5433/shunt?target_session_attrs=read-write",
        "postgresql://localhost",
    ],
)
def test_the_usual_forms_of_url_are_taken(url):
    paths.default_config().write_text(f'[store]\nurl = "{url}"\n')
    assert load(paths.default_config()).table.store_url == url


def test_a_command_never_takes_the_local_ledger_for_a_store_whose_url_is_unset():
    paths.default_config().write_text('[store]\nurl = "${SHUNT_DATABASE_URL}"\n')
    result = shunt("stats")
    assert (result.code, "$SHUNT_DATABASE_URL is not set" in result.err) == (1, True)
