"""Runs one session twice against the strict fake: directly, and through a launcher.

The direct client has no base URL. It connects to its vendor's host name through a loopback proxy
that ends at the fake, so it enables everything that it enables for the vendor's own API.
"""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import trustme

from tests.support.cli import PROGRAM
from tests.support.fake.prompt_cache import PromptCache
from tests.support.tls_proxy import run_tls_proxy
from tests.support.upstream import Raw, Request

_VENDOR_HOSTS = ("api.anthropic.com", "api.openai.com", "chatgpt.com")


@dataclass
class Connection:
    """How one of the two runs starts its client."""

    is_direct: bool
    # Empty for the direct run.
    launcher: list[Path]
    variables: dict[str, str]
    home: Path
    directory: Path


@dataclass
class Recording:
    # What the fake received, apart from requests for settings and model lists.
    requests: list[Request]
    refusals: list[str]
    # What the session function returned: the figures that the client reported.
    report: dict


@pytest.fixture
def record_both(serve, anthropic, openai, upstreams, tmp_path):
    """Returns the direct and the launched `Recording` of `run_session(connection)`."""

    def record(run_session: Callable[[Connection], dict], script) -> list[Recording]:
        authority = trustme.CA()
        authority.cert_pem.write_to_path(certificate := tmp_path / "ca.pem")
        vendor = upstreams(tls=authority, names=_VENDOR_HOSTS)
        serve()
        recordings = []
        with run_tls_proxy(vendor.port) as proxy_url:
            variables = {name: value for name, value in os.environ.items() if name[:6] == "SHUNT_"}
            variables |= {"HTTPS_PROXY": proxy_url, "NO_PROXY": "127.0.0.1"}
            variables |= dict.fromkeys(("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"), str(certificate))
            for is_direct, servers in ((True, [vendor]), (False, [anthropic, openai])):
                # Both runs use the same paths, because the prompts contain them.
                shutil.rmtree(root := tmp_path / "run", ignore_errors=True)
                (root / "project").mkdir(parents=True)
                vendor.script = lambda _: Raw(404, {})
                for server in servers:
                    server.script = _add_cache_usage(script)
                launcher = [] if is_direct else [PROGRAM]
                connection = Connection(
                    is_direct, launcher, variables, root / "home", root / "project"
                )
                report = run_session(connection)
                refusals = [refusal for server in servers for refusal in server.refusals]
                requests = [r for server in servers for r in server.requests if _is_compared(r)]
                recordings.append(Recording(requests, refusals, report))
        return recordings

    return record


def _is_compared(request: Request) -> bool:
    return request.method == "POST" and request.path.startswith("/v1/")


def _add_cache_usage(script):
    cache = PromptCache()

    def build_reply(request):
        if not _is_compared(request):
            return Raw(426 if "upgrade" in request.headers else 404, {})
        reply = script(request)
        if isinstance(reply, Raw):
            return reply
        return replace(reply, usage=cache.compute_usage(request))

    return build_reply
