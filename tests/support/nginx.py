"""Real nginx for tests marked `real`."""

import grp
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import trustme

from tests.support.daemon import eventually
from tests.support.programs import conda_program
from tests.support.shared import ROOT


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def nginx(config: str, folder: Path, port: int) -> Iterator[None]:
    """Run it in `folder`, as one process, with a config that listens on `port`."""
    (folder / "nginx.conf").write_text(config)
    command = [conda_program("nginx", "nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    # Started by root, it looks up a group `nobody`, which not every system has.
    user = "" if os.geteuid() else f"user root {grp.getgrgid(0).gr_name};"
    with subprocess.Popen([*command, "-g", f"daemon off; master_process off; {user}"]) as server:
        try:
            eventually(lambda: _listens(port) or server.poll() is not None)
            assert server.poll() is None, "nginx did not start"
            yield
        finally:
            server.kill()


def example(name: str, replacements: dict[str, str]) -> str:
    text = (ROOT / "examples" / name).read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return text


@contextmanager
def example_nginx(
    ports: list[int], folder: Path, authority: trustme.CA | None, *, hashed: bool = True
) -> Iterator[int]:
    """Run examples/nginx.conf in front of these daemons, with TLS if it has an `authority`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # The places that nginx was built with may be for root alone.
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    replacements = {
        "server 10.0.0.11:3001;": "".join(f"server 127.0.0.1:{each};" for each in ports),
        "server 10.0.0.12:3001;": "",
        "listen 443": f"listen 127.0.0.1:{port}",
        "http {": f"pid nginx.pid; http {{ access_log off; {folders}",
    }
    if not hashed:
        replacements["hash $session consistent;"] = ""
    if authority:
        certificate = authority.issue_cert("127.0.0.1")
        certificate.cert_chain_pems[0].write_to_path(folder / "shunt.crt")
        certificate.private_key_pem.write_to_path(folder / "shunt.key")
    else:
        replacements |= {" ssl;": ";", "ssl_certificate": "# ssl_certificate"}
    with nginx(example("nginx.conf", replacements), folder, port):
        yield port
