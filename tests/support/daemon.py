"""The real daemon on a loopback port, in a thread of the test's process, and a client for it."""

import json
import socket
import sqlite3
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from queue import Queue

from prometheus_client.parser import text_string_to_metric_families

from shunt.config import paths
from shunt.control import client
from shunt.daemon import process
from shunt.daemon.options import Options

HEADERS = {"anthropic-version": "2023-06-01", "x-api-key": "callers-key"}


def eventually(probe, seconds=15):
    """The first true value of `probe()`."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return value


def events_in(stream):
    lines = (line[5:].strip() for line in stream.splitlines() if line.startswith(b"data:"))
    return [json.loads(line) for line in lines if line != b"[DONE]"]


@dataclass
class Response:
    status: int
    headers: dict
    body: bytes

    @classmethod
    def read(cls, response):
        headers = {name.lower(): value for name, value in response.getheaders()}
        return cls(response.status, headers, response.read())

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def events(self):
        return events_in(self.body)

    @property
    def error(self):
        return self.json["error"]["message"]

    @property
    def route(self):
        return self.headers.get("x-gateway-routed-model"), self.headers.get(
            "x-gateway-route-source"
        )

    @property
    def text(self):
        """Of a Messages reply, streamed or not."""
        if "event-stream" in self.headers["content-type"]:
            return "".join(event.get("delta", {}).get("text", "") for event in self.events)
        return "".join(block.get("text", "") for block in self.json["content"])


class Client:
    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def open(self, body=None, path="/v1/messages", headers=None, *, method="POST", **identity):
        """Send a request and return its connection. A header set to None is left out."""
        ids = {f"x-claude-code-{name}-id": value for name, value in identity.items()}
        sent = {name: value for name, value in (HEADERS | ids | (headers or {})).items() if value}
        connection = HTTPConnection("127.0.0.1", self.port, timeout=30)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method, path, data, sent)
        return connection

    def post(self, *arguments, **options):
        with closing(self.open(*arguments, **options)) as connection:
            return Response.read(connection.getresponse())

    def get(self, path, headers=None, method="GET"):
        return self.post(None, path, headers, method=method)

    def connect(self):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def metric(self, name, headers=None, **labels):
        families = text_string_to_metric_families(self.get("/metrics", headers).body.decode())
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


class Daemon(Client):
    """Serves `config` from the test's home, or the built-in config for None."""

    def __init__(self, config=None, capture=None):
        if config is not None:
            paths.default_config().write_text(config)
        outcome = Queue()

        def run():
            try:
                options = Options(bind="127.0.0.1:0", capture=capture and str(capture))
                process.run(options, lambda url, source: outcome.put(url))
            except BaseException as failure:
                outcome.put(failure)

        self._outcome = outcome
        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()
        if isinstance(url := outcome.get(), BaseException):
            raise url
        super().__init__(int(url.rpartition(":")[2]))

    def stop(self, seconds=0):
        if self._thread.is_alive() and client.find():
            client.call("stop", {"timeout": seconds})
        self._thread.join()
        if not self._outcome.empty():
            raise self._outcome.get()

    def reload(self, config, force=False):
        paths.default_config().write_text(config)
        return client.call("reload", {"force": force})["reload_error"]

    @property
    def log(self):
        return paths.log_file().read_text()

    def rows(self, count):
        """The ledger, once it has at least so many rows."""
        return eventually(lambda: len(rows := ledger_rows()) >= count and rows)


def ledger_rows():
    # Opened for reading, so that the file is always the daemon's own creation.
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(f"{paths.ledger_file().as_uri()}?mode=ro", uri=True)) as ledger,
    ):
        ledger.row_factory = sqlite3.Row
        return [dict(row) for row in ledger.execute("SELECT * FROM calls ORDER BY rowid")]
    return []
