"""A throwaway PostgreSQL server on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import psutil

from tests.support.daemon import eventually

PASSWORD = "pa55-of-the-store"
# Nothing here has to outlast a power cut.
QUICK = {"fsync": "off", "full_page_writes": "off", "shared_buffers": "32MB"}
_NUMBERS = count()


def programs():
    """The folder with the server's programs, which Debian keeps off the PATH."""
    found = [
        *filter(None, [shutil.which("initdb")]),
        *Path("/usr/lib/postgresql").glob("*/*/initdb"),
    ]
    return Path(found[0]).resolve().parent if found else None


def missing():
    if not find_spec("psycopg"):
        return "needs the postgres extra"
    return None if programs() else "needs PostgreSQL's server; install postgresql"


class Postgres:
    def __init__(self, settings=QUICK):
        self._settings = settings
        # The server refuses to run as root, and then no other user can enter pytest's folders.
        self._user = None if os.geteuid() else "nobody"
        self._folder = Path(tempfile.mkdtemp(prefix="shunt-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        options = [
            "-U",
            "shunt",
            "--pwfile",
            "password",
            "-A",
            "password",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ]
        initdb = self._run("initdb", *options, stdout=subprocess.DEVNULL)
        assert initdb.wait() == 0
        self._server = None
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        if self._server:
            return
        settings = {"port": self.port, "listen_addresses": "127.0.0.1", **self._settings}
        options = [f"--{name}={value}" for name, value in settings.items()]
        with (self._folder / "log").open("ab") as log:
            self._server = self._run("postgres", "-k", "", *options, stderr=log)
        eventually(self._answers, 120)

    def stop(self, *, crash=False):
        if self._server:
            self._server.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._server.wait()
            self._server = None

    @contextmanager
    def stopped(self, *, crash=False):
        self.stop(crash=crash)
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """It keeps its connections, and answers nothing."""
        server = psutil.Process(self._server.pid)
        server.suspend()
        processes = [server, *server.children()]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    @property
    def pid(self):
        return self._server.pid

    def url(self, database="postgres"):
        return f"postgresql://shunt:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test{next(_NUMBERS)}"
        query(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments, **options):
        command = [programs() / program, "-D", "data", *arguments]
        return subprocess.Popen(command, cwd=self._folder, user=self._user, **options)

    def _answers(self):
        import psycopg

        assert self._server.poll() is None, (self._folder / "log").read_text()
        with suppress(psycopg.OperationalError):
            return query(self.url(), "SELECT 1")


def query(url, sql, values=None):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql, values)
        return cursor.fetchall() if cursor.description else None
