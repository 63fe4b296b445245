"""Real opencode, pi and aider, installed into the cache and kept apart from the user's set-up."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support import cache

OPENCODE_VERSION = "1.19.5"
PI_VERSION = "0.73.1"
AIDER_VERSION = "0.86.2"


def _npm_modules(name: str, package: str, version: str) -> Path:
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip(f"Node and npm are needed to install {package}")

    def install(folder: Path) -> None:
        cache.run("npm", "install", "--ignore-scripts", "--prefix", folder, f"{package}@{version}")

    return cache.installed(f"{name}-{version}", install) / "node_modules"


def opencode_program() -> Path:
    """The native program. The one on npm's path is set up by an install script."""
    modules = _npm_modules("opencode", "opencode-ai", OPENCODE_VERSION)
    return min(modules.glob("opencode-*-*/bin/opencode"), key=lambda path: len(str(path)))


def pi_program() -> Path:
    return _npm_modules("pi", "@mariozechner/pi-coding-agent", PI_VERSION) / ".bin" / "pi"


def aider_program() -> Path:
    if sys.version_info >= (3, 13):
        pytest.skip("aider needs Python 3.12 or older")

    def install(folder: Path) -> None:
        cache.run(sys.executable, "-m", "venv", folder)
        cache.run(folder / "bin" / "pip", "install", "--no-compile", f"aider-chat=={AIDER_VERSION}")

    return cache.installed(f"aider-{AIDER_VERSION}", install) / "bin" / "aider"


def quiet_environment(home: Path, proxy_url: str) -> dict[str, str]:
    """A whole environment with no update checks, telemetry or downloads.

    Any request that an agent still makes to another host goes to `proxy_url`.
    """
    # aider downloads a price list unless it has one.
    (caches := home / ".aider" / "caches").mkdir(parents=True, exist_ok=True)
    (caches / "model_prices_and_context_window.json").write_text('{"none": {}}')
    opencode = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    node = Path(shutil.which("node") or "/usr/bin/node").parent
    return {
        "HOME": str(home),
        "PATH": f"{node}:/usr/bin:/bin",
        "ANTHROPIC_API_KEY": "dummy",
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "npm_config_registry"), proxy_url),
        **{f"OPENCODE_DISABLE_{name}": "1" for name in opencode},
        "npm_config_offline": "true",
        "PI_OFFLINE": "1",
        "PI_TELEMETRY": "0",
        "AIDER_ANALYTICS": "false",
        "AIDER_CHECK_UPDATE": "false",
        "AIDER_SHOW_RELEASE_NOTES": "false",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
