"""Time `shunt import` into each store, with new rows and then with rows that it has."""

import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.ledger_speed import DAYS, rows
from shunt.store.export import JSONL, in_batches
from tests.support.postgres import Postgres

ROWS = 100_000


def time_import(label: str, file: Path, home: Path) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-m", "shunt", "import", str(file)]
    child = os.posix_spawn(sys.executable, command, os.environ | {"SHUNT_HOME": str(home)})
    _, status, usage = os.wait4(child, 0)
    assert status == 0
    rate = ROWS / (time.perf_counter() - start)
    print(f"{label}: {rate:,.0f} rows a second, in {usage.ru_maxrss / 1024:.0f} MB", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name, Postgres({}) as server:
        home, now = Path(name), time.time()
        with (file := home / "calls.jsonl").open("w") as out:
            out.writelines(map(JSONL.text_of, in_batches(rows(ROWS, now - DAYS * 86400, now))))
        shared = f'[store]\nurl = "{server.new_database()}"'
        for store, config in (("SQLite", ""), ("PostgreSQL", shared)):
            (home / "config.toml").write_text(config)
            time_import(f"{store}, new rows", file, home)
            time_import(f"{store}, again", file, home)


if __name__ == "__main__":
    main()
