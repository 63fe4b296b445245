"""Comparing two recordings. Only a listed difference, or a random value, may differ."""

import difflib
import json
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tests.support.fake.exchange import Json, Request
from tests.support.fake.prompt_cache import get_effective_effort

# Set for each connection, and derived from the body.
_TRANSPORT_HEADERS = ("host", "connection", "content-length", "content-encoding", "accept-encoding")
_RANDOM_VALUES = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # UUIDs
    r"|(?<![0-9a-z])a?[0-9a-f]{16,}"  # ids of calls, items, agents and devices
    r"|\b1[0-9]{9}([0-9]{3}|\.[0-9]+)?\b"  # Unix times
    r"|(?<=\"signature\": \")[^\"]+"
    r"|(?<=/plans/)[a-z-]+"  # The name of Claude Code's plan file
    r"|(?<=duration_ms: )[0-9]+|(?<=Wall time )[0-9.]+"
)


class KnownDifference(NamedTuple):
    reason: str
    # Removes the difference from either run's request, in place.
    normalise: Callable[[Json], None]


def remove_headers(*names: str) -> Callable[[Json], None]:
    def normalise(request: Json) -> None:
        for name in names:
            request["headers"].pop(name, None)

    return normalise


def replace_text(pattern: str, replacement: str = "") -> Callable[[Json], None]:
    """The pattern applies to each string in the headers and the body."""

    def replace_in(value):
        if isinstance(value, dict):
            return {key: replace_in(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(replace_in, value))
        return re.sub(pattern, replacement, value) if isinstance(value, str) else value

    return lambda request: request.update(replace_in(request))


def find_differences(
    direct: Sequence[Request], launched: Sequence[Request], known: Sequence[KnownDifference]
) -> str:
    """A unified diff of the first request that differs in an unknown way. Empty if none does."""
    if len(direct) != len(launched):
        return f"{len(direct)} requests were sent directly, and {len(launched)} through shunt"
    for number, pair in enumerate(zip(direct, launched, strict=True), 1):
        texts = (_render(request, known) for request in pair)
        names = f"direct request {number}", f"launched request {number}"
        if lines := list(difflib.unified_diff(*texts, *names, n=1, lineterm="")):
            return "\n".join(line[:300] for line in lines)
    return ""


def _render(request: Request, known: Sequence[KnownDifference]) -> list[str]:
    document = {
        "path": request.path,
        "headers": {k: v for k, v in request.headers.items() if k not in _TRANSPORT_HEADERS},
        "body": json.loads(request.body),
    }
    for difference in known:
        difference.normalise(document)
    # These two are compared as they were sent, whatever the known differences do to the body.
    document |= {"model": request.model, "effective_effort": get_effective_effort(request)}
    text = _RANDOM_VALUES.sub("*", json.dumps(document, indent=1, sort_keys=True))
    return text.replace("\\n", "\n").splitlines()
