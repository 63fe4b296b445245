"""The provider and the proxies, each a process on a loopback port."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rig import provider as provider_program
from benchmarks.rig.client import KEY

# `make bench` installs the peers here.
PEERS = Path(__file__).parents[2] / ".cache" / "peers"
# The id of a router whose targets speak Chat Completions.
TRANSLATED = "claude-chat"

_SHUNT = """
[server]
bind = "127.0.0.1:{port}"

[[upstreams]]
name = "anthropic"
kind = "anthropic"
base_url = "{url}"
auth = {{ env = "KEY" }}

[[upstreams]]
name = "chat"
kind = "chat"
base_url = "{url}"
auth = {{ env = "KEY" }}

[[models]]
id = "large"
upstream_model = {{ chat = "large" }}
price = {{ input = 4, output = 20 }}

[[models]]
id = "small"
upstream_model = {{ chat = "small" }}
price = {{ input = 1, output = 5 }}

[[models]]
id = "claude-auto"
[models.router]
{router}

[[models]]
id = "claude-chat"
[models.router]
{chat_router}
"""
_STAGE = """type = "stage_router"
efficient_target = "{}"
capable_target = "{}"
deescalate = "cache_aware"
"""
LADDER = """type = "ladder"
tiers = [
  {{ name = "low", target = "{}", effort = "high" }},
  {{ name = "high", target = "{}", effort = "medium" }},
]
"""

_SWITCHYARD = """
schema_version = 1

[llm_clients]
anthropic = {{ format = "anthropic_messages", base_url = "{url}", api_key_env = "KEY" }}
chat = {{ format = "openai_chat", base_url = "{url}/v1", api_key_env = "KEY" }}

[targets]
opus = {{ id = "claude-opus-4-8", llm_client = "anthropic" }}
sonnet = {{ id = "claude-sonnet-4-6", llm_client = "anthropic" }}
large = {{ id = "large", llm_client = "chat" }}
small = {{ id = "small", llm_client = "chat" }}

[routes.auto]
id = "claude-auto"
type = "stage_router"
capable_target = "opus"
efficient_target = "sonnet"
picker = "efficient_first"
confidence_threshold = 0.5

[routes.chat]
id = "claude-chat"
type = "stage_router"
capable_target = "large"
efficient_target = "small"
picker = "efficient_first"
confidence_threshold = 0.5
"""
_RUN_SWITCHYARD = """
import signal
from switchyard_rust.server import Server
with Server("config", {port}):
    signal.pause()
"""


@dataclass
class Server:
    port: int
    pid: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def megabytes(self, field: str = "VmRSS") -> float:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return int(dict(line.split(":", 1) for line in lines)[field].split()[0]) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        # Linux's id for a process's CPU clock, which also counts threads that have ended.
        return time.clock_gettime(~self.pid << 3 | 2)


def script(upstream: Server, words: int, pause: float | None = 0, delay: float = 0) -> None:
    with closing(HTTPConnection("127.0.0.1", upstream.port)) as connection:
        connection.request("PUT", f"/{words}/{pause}/{delay}")
        connection.getresponse().read()


def settle(proxies: Iterable[Server]) -> None:
    """Wait until none is still busy with its last turn, which would slow another's."""
    before = -1.0
    while (now := sum(proxy.cpu_seconds() for proxy in proxies)) - before > 0.0005:
        before = now
        time.sleep(0.005)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _running(port: int, command: list, config: str = "", **variables: str) -> Iterator[Server]:
    with TemporaryDirectory() as home, Path(home, "output").open("w+") as output:
        Path(home, "config").write_text(config)
        env = {"HOME": home, "SHUNT_HOME": home, "KEY": "dummy", **variables}
        with subprocess.Popen(command, cwd=home, env=env, stdout=output, stderr=output) as child:
            try:
                while not _listens(port):
                    if child.poll() is not None:
                        sys.exit(f"{command[0]} ended:\n{Path(output.name).read_text()[-2000:]}")
                    time.sleep(0.05)
                yield Server(port, child.pid)
            finally:
                child.kill()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def provider():
    port = free_port()
    return _running(port, [sys.executable, "-P", provider_program.__file__, str(port)])


def built_in_upstreams(upstream: Server) -> dict[str, str]:
    """The variables that keep the built-in config on loopback."""
    return {f"SHUNT_{name}_BASE_URL": upstream.url for name in ("ANTHROPIC", "OPENAI", "CHATGPT")}


def shunt(upstream: Server, more_config: str = "", router: str = _STAGE, **variables: str):
    port = free_port()
    command = [sys.executable, "-m", "shunt", "start", "--foreground", "--config", "config"]
    config = _SHUNT.format(
        port=port,
        url=upstream.url,
        router=router.format("claude-sonnet-4-6", "claude-opus-4-8"),
        chat_router=router.format("small", "large"),
    )
    return _running(port, command, config + more_config, **variables)


def built_in(upstream: Server):
    port = free_port()
    command = [sys.executable, "-m", "shunt", "start", "--foreground"]
    bind = f"127.0.0.1:{port}"
    return _running(port, command, SHUNT_SERVER__BIND=bind, **built_in_upstreams(upstream))


def switchyard(upstream: Server):
    port = free_port()
    command = [PEERS / "switchyard/bin/python", "-c", _RUN_SWITCHYARD.format(port=port)]
    return _running(port, command, _SWITCHYARD.format(url=upstream.url))


def litellm(upstream: Server):
    """It has no stage router, so each id is one model."""

    def model(name: str, target: str, url: str) -> dict:
        return {
            "model_name": name,
            "litellm_params": {"model": target, "api_base": url, "api_key": "dummy"},
        }

    config = {
        "model_list": [
            model("claude-auto", "anthropic/claude-sonnet-4-6", upstream.url),
            model(TRANSLATED, "hosted_vllm/small", f"{upstream.url}/v1"),
        ],
        "litellm_settings": {"drop_params": True, "telemetry": False},
    }
    port = free_port()
    command = [PEERS / "litellm/bin/litellm", "--config", "config", "--telemetry", "False"]
    return _running(
        port,
        [*command, "--host", "127.0.0.1", "--port", str(port)],
        json.dumps(config),
        LITELLM_MASTER_KEY=KEY,
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    )
