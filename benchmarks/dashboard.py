"""Time the dashboard's pages and a report over a million rows, and the turns that pass meanwhile.

python -m benchmarks.dashboard [LEDGER]

Writing the rows takes minutes. With LEDGER they are kept there, for the next run to use.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.request import HTTPCookieProcessor, OpenerDirector, ProxyHandler, build_opener

from benchmarks import ledger_speed
from benchmarks.rig import bodies, servers
from benchmarks.rig.client import Client, request
from shunt.config import paths
from shunt.store import database, schema

DAYS = 30
CAPS = "[budget]\ndaily_usd = 1e6\nmonthly_usd = 1e7\n"
PAGES = (
    "",
    "/projects",
    "/sessions",
    "/sessions?sort=cost",
    "/sessions?show=live",
    "/sessions?q=project-7",
    f"/sessions/{10_000:012x}",
    "/evidence",
    "/routing",
)


def shunt(*arguments: str) -> str:
    command = [sys.executable, "-m", "shunt", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def fill(ledger: Path) -> None:
    now = time.time()
    with closing(database.open_to_write(ledger)) as rows, rows:
        rows.executemany(schema.INSERT, ledger_speed.rows(10**6, now - DAYS * 86400, now))


def signed_in() -> OpenerDirector:
    browser = build_opener(HTTPCookieProcessor(), ProxyHandler({}))
    browser.open(shunt("ui", "--no-open")).read()
    return browser


def load(browser: OpenerDirector, daemon: servers.Server, page: str, since: str) -> float:
    start = time.perf_counter()
    browser.open(f"{daemon.url}/ui{page}{'&' if '?' in page else '?'}since={since}").read()
    return time.perf_counter() - start


def time_pages(browser: OpenerDirector, daemon: servers.Server, pages: tuple[str, ...]) -> None:
    print(f"{'The slowest of three, in s':32}{'7d':>6}{'29d':>6}{'all':>6}")
    for page in pages:
        slowest = (
            max(load(browser, daemon, page, since) for _ in range(3))
            for since in ("7d", "29d", "all")
        )
        print(f"{'/ui' + page:32}" + "".join(f"{seconds:6.2f}" for seconds in slowest), flush=True)


def time_turns(daemon: servers.Server) -> str:
    sent, taken = request(bodies.agent_turn(100_000)), []
    with closing(Client(daemon.port)) as client:
        for _ in range(500):
            taken.append(client.time(sent, 1).total_ms)
            time.sleep(0.02)
    p99 = statistics.quantiles(taken, n=100)[-1]
    return f"median {statistics.median(taken):.1f} ms, p99 {p99:.1f} ms"


def main(kept: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as home, servers.provider() as upstream:
        os.environ["SHUNT_HOME"] = home
        if not (kept and kept.exists()):
            fill(kept or paths.ledger_file())
        if kept:
            shutil.copy(kept, paths.ledger_file())
        servers.script(upstream, 1)
        with servers.shunt(upstream, CAPS, SHUNT_HOME=home) as daemon:
            print(f"A 100 KB turn alone: {time_turns(daemon)}")
            browser = signed_in()
            time_pages(browser, daemon, PAGES)
            with ThreadPoolExecutor(1) as thread:
                turns = thread.submit(time_turns, daemon)
                while not turns.done():
                    for page in PAGES:
                        load(browser, daemon, page, "all")
            print(f"A 100 KB turn while pages load without a pause: {turns.result()}")
            start, report = time.perf_counter(), Path(home, "report.html")
            shunt("report", "--since", f"{DAYS}d", "--out", str(report))
            size, seconds = report.stat().st_size / 1e6, time.perf_counter() - start
            print(f"A report of {DAYS} days: {size:.1f} MB, in {seconds:.1f} s")
            ledger_speed.put_all_in_an_experiment()
            print("With every row in one experiment:")
            time_pages(browser, daemon, ("", "/evidence"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
