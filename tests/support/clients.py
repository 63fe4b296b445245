"""Real Claude Code and Codex, installed from npm and kept apart from the user's own set-up."""

import base64
import functools
import json
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support import cache

CLAUDE_CODE_VERSION = "2.1.359"
CODEX_VERSION = "0.182.0"

# Without these Codex calls its maker's servers.
CODEX_SETTINGS = (
    *("-c", "analytics.enabled=false"),
    *("-c", "check_for_update_on_startup=false"),
    *("-c", "features.plugins=false"),
)
CODEX_OPTIONS = ("--skip-git-repo-check", "-s", "danger-full-access", *CODEX_SETTINGS)


@functools.cache
def npm_program(package: str, version: str, pattern: str) -> Path:
    """`version` may be "latest"."""
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip(f"Node and npm are needed to install {package}")
    if version == "latest":
        command = ["npm", "view", package, "version"]
        version = subprocess.check_output(command, text=True, timeout=120).strip()

    def install(folder: Path) -> None:
        cache.run("npm", "install", "--ignore-scripts", "--prefix", folder, f"{package}@{version}")

    folder = cache.installed(f"{package.rpartition('/')[2]}-{version}", install)
    return min((folder / "node_modules").glob(pattern), key=lambda path: len(str(path)))


def claude_program(version: str = CLAUDE_CODE_VERSION) -> Path:
    package = "@anthropic-ai/claude-code"
    return npm_program(package, version, f"{package}-*/claude")


def codex_program(version: str = CODEX_VERSION) -> Path:
    """The native program, which needs no Node on its PATH."""
    return npm_program("@openai/codex", version, "@openai/codex-*/vendor/*/bin/codex")


def _cleared_environment(program: Path, home: Path) -> dict[str, str]:
    home.mkdir(parents=True, exist_ok=True)
    return {"HOME": str(home), "PATH": f"{program.parent}:/usr/bin:/bin"}


def claude_environment(home: Path, version: str = CLAUDE_CODE_VERSION) -> dict[str, str]:
    """A whole environment in which `claude` is the test's own. The caller adds the base URL."""
    return _cleared_environment(claude_program(version), home) | {
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def codex_environment(home: Path, version: str = CODEX_VERSION) -> dict[str, str]:
    """A whole environment in which `codex` is the test's own, with a dummy key in `K`."""
    return _cleared_environment(codex_program(version), home) | {"K": "dummy"}


def chatgpt_token() -> str:
    """A dummy, in the form of a ChatGPT login's access token."""
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "dummy-account"}
    parts = {"alg": "none"}, {"exp": 2**32, "https://api.openai.com/auth": account}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)
    return ".".join(part.rstrip("=") for part in encoded) + ".dummy"


def store_codex_login(home: Path, url: str, key: str | None = None) -> dict[str, str]:
    """Logs Codex in with this key, or else to ChatGPT. Returns variables to add.

    Whatever Codex then asks of ChatGPT, or of any other host but its provider, goes to `url`.
    """
    tokens = dict.fromkeys(("id_token", "access_token"), chatgpt_token())
    login = {
        "auth_mode": "chatgpt",
        "tokens": tokens | {"refresh_token": "dummy", "account_id": "dummy-account"},
        "last_refresh": datetime.now(UTC).isoformat(),
    }
    (folder := home / ".codex").mkdir(parents=True, exist_ok=True)
    stored = {"auth_mode": "apikey", "OPENAI_API_KEY": key} if key else login
    (folder / "auth.json").write_text(json.dumps(stored))
    (folder / "config.toml").write_text(f'chatgpt_base_url = "{url}/backend-api/"\n')
    return {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": url, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1"}


def run_client(
    command: Sequence[str | Path],
    folder: Path,
    environment: Mapping[str, str],
    seconds: float = 120,
) -> subprocess.CompletedProcess[str]:
    """Run a client, or a launcher of one, in `folder` with stdin closed."""
    return subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=seconds,
    )


def run_claude(
    url: str, model: str, prompt: str, folder: Path, **variables: str
) -> subprocess.CompletedProcess[str]:
    """Have Claude Code do one task in `folder`, against the server at `url`."""
    environment = claude_environment(folder / "home") | {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_MODEL": model,
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
    }
    command = [claude_program(), "-p", prompt, "--allowedTools", "Read", "Write", "Bash", "Agent"]
    return run_client(command, folder, environment | variables)


def run_codex(
    url: str, model: str, prompt: str, folder: Path, *, analytics_proxy: str | None = None
) -> subprocess.CompletedProcess[str]:
    """Have Codex do one task in `folder`, against the server at `url`."""
    provider = f'{{name="test",base_url="{url}/v1",env_key="K",wire_api="responses"}}'
    overrides = ["-c", "model_provider=test", "-c", f"model_providers.test={provider}"]
    environment = codex_environment(folder / "home")
    if analytics_proxy:
        overrides += ["-c", "analytics.enabled=true"]
        environment |= {"HTTPS_PROXY": analytics_proxy, "NO_PROXY": "127.0.0.1"}
    command = [codex_program(), "exec", *CODEX_OPTIONS, "-m", model, *overrides, prompt]
    return run_client(command, folder, environment)
