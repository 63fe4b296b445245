"""Where shunt keeps its files."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import platformdirs

# Claude Code cuts a longer project name here, and adds a hash.
_MAX_CLAUDE_PROJECT_NAME = 200


def expanded(path: str | Path) -> Path:
    """As in a shell, `~name` stays as it is if there is no such user. `Path` would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def default_config() -> Path:
    return (_home() or platformdirs.user_config_path("shunt")) / "config.toml"


def chosen_config(flag: Path | None) -> Path | None:
    """The config file in force; None stands for the built-in config."""
    if named := flag or os.environ.get("SHUNT_CONFIG"):
        return expanded(named).absolute()
    return default_config() if default_config().exists() else None


def state_folder() -> Path:
    return _home() or platformdirs.user_state_path("shunt")


def daemon_file() -> Path:
    return state_folder() / "daemon.json"


def lock_file() -> Path:
    return state_folder() / "daemon.lock"


def log_file() -> Path:
    return state_folder() / "shunt.log"


def ledger_file() -> Path:
    return state_folder() / "ledger.db"


def sessions_file() -> Path:
    return state_folder() / "sessions.db"


def tokens_file(database: str = "") -> Path:
    """With the id of a shared `database`, the copy of that one's tokens."""
    return state_folder() / (f"tokens-{database}.db" if database else "tokens.db")


def spool_folder() -> Path:
    return state_folder() / "spool"


def evals_folder() -> Path:
    return state_folder() / "evals"


def claude_folder() -> Path:
    """Where Claude Code keeps its user's settings and sessions."""
    return expanded(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")


def claude_project_glob(folder: Path) -> str:
    """Matches the folder under `projects/` in which Claude Code logs this one's sessions."""
    name = re.sub("[^A-Za-z0-9]", "-", str(folder))
    return f"{name[:_MAX_CLAUDE_PROJECT_NAME]}-*" if len(name) > _MAX_CLAUDE_PROJECT_NAME else name


def remote_url(environment: Mapping[str, str] = os.environ) -> str:
    """`$SHUNT_URL`, the address of a daemon to use in place of the local one. Empty if unset."""
    return environment.get("SHUNT_URL", "").strip()


def up_to_repository_root(folder: Path) -> list[Path]:
    """The folder, and its parents as far as its git repository's root, if it is in one."""
    folders = [folder, *folder.parents]
    root = next((at for at, each in enumerate(folders) if os.path.lexists(each / ".git")), 0)
    return folders[: root + 1]


def private(path: str, flags: int) -> int:
    """An `opener` for files that only their owner may read."""
    return os.open(path, flags, 0o600)


def home_variable() -> dict[str, str]:
    """`$SHUNT_HOME`, if set, for a process that starts in another folder."""
    return {"SHUNT_HOME": str(home)} if (home := _home()) else {}


def _home() -> Path | None:
    home = os.environ.get("SHUNT_HOME")
    return expanded(home).absolute() if home else None
