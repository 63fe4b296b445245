"""The installed clients' versions, and the versions that the launchers' settings need."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

Client = Literal["claude", "codex"]

PACKAGES: dict[Client, str] = {"claude": "@anthropic-ai/claude-code", "codex": "@openai/codex"}
_TIMEOUT_SECONDS = 10
_VERSION = re.compile(rb"\d+\.\d+\.\d+")


class Requirement(NamedTuple):
    client: Client
    min_version: str
    setting: str
    # What happens on an older version.
    consequence: str


_REQUIREMENTS = (
    Requirement(
        "claude",
        "2.1.273",
        "CLAUDE_CODE_GATEWAY_HINT_HEADERS",
        "shunt cannot recognise compactions or agent types",
    ),
    Requirement(
        "claude",
        "2.1.354",
        "modelOverrides for Sonnet 5.6 and Opus 5.6",
        "a router gets the wrong compaction window, output limit and prices",
    ),
    Requirement(
        "codex",
        "0.177.3",
        "model_catalog_json for gpt-6.3-astra",
        "codex-auto gets generic instructions and tools",
    ),
)


def read_version(client: Client) -> str | None:
    """None if the client is not on the PATH, or prints no version."""
    if not (program := shutil.which(client)):
        return None
    with suppress(OSError, subprocess.SubprocessError):
        result = subprocess.run(
            [program, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
        if match := _VERSION.match(result.stdout.removeprefix(b"codex-cli ")):
            return match[0].decode()
    return None


def describe_unmet_requirements(client: Client, version: str) -> Iterator[str]:
    for requirement in _REQUIREMENTS:
        if requirement.client == client and _parse(version) < _parse(requirement.min_version):
            yield (
                f"`{client}` is version {version}, and {requirement.setting} needs "
                f"{requirement.min_version}, so {requirement.consequence}; "
                f"`npm install -g {PACKAGES[client]}` upgrades it"
            )


def _parse(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
