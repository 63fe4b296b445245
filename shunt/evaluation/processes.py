"""Running a command that may hang, or leave processes behind."""

import json
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio

from shunt.control.claude import SECRET_WORDS

_KEPT_BYTES = 8192
_SHOWN_LINES, _SHOWN_CHARS = 3, 300
# A shorter value, such as "1", is a setting.
_MIN_SECRET_CHARS = 8
_DRAIN_SECONDS = 1
# Claude Code writes such a line for any router's id, whether or not anything is wrong.
_DIAGNOSTIC = "[claude-code:unrecognized_model]"


class Finished(NamedTuple):
    # None if it ran out of time.
    code: int | None
    # The end of what it wrote to stdout and stderr.
    output: str

    @property
    def ending(self) -> str:
        """Worded to follow the command's name."""
        return "ran out of time" if self.code is None else f"exited with code {self.code}"

    def last_lines(self, secrets: Iterable[str] = ()) -> str:
        output = self.output
        for secret in secrets:
            output = _redacted(output, secret)
        stripped = (line.strip() for line in output.splitlines())
        lines = [line for line in stripped if line and not line.startswith(_DIAGNOSTIC)]
        return " / ".join(lines[-_SHOWN_LINES:])[-_SHOWN_CHARS:]


async def run_command(
    arguments: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    seconds: float,
    stdin: str = "",
) -> Finished:
    """However it ends, and also if it is cancelled, none of its processes is left."""
    reaper = await trio.lowlevel.open_process(
        [sys.executable, "-P", "-m", "shunt.evaluation.reaper"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert reaper.stdin and reaper.stdout
    output, code = bytearray(), None
    async with reaper.stdout, trio.open_nursery() as nursery:
        nursery.start_soon(_keep_tail, reaper.stdout, output)
        try:
            with trio.move_on_after(seconds), suppress(trio.BrokenResourceError):
                request = json.dumps([arguments, str(folder), environment, stdin])
                await reaper.stdin.send_all(request.encode() + b"\n")
                code = await reaper.wait()
        finally:
            with trio.CancelScope(shield=True):
                await reaper.stdin.aclose()
                await reaper.wait()
        nursery.cancel_scope.relative_deadline = _DRAIN_SECONDS
    text = output.decode(errors="replace")
    for name, value in environment.items():
        if any(word in name.upper() for word in SECRET_WORDS):
            text = _redacted(text, value)
    return Finished(code, text)


async def _keep_tail(stream: trio.abc.ReceiveStream, kept: bytearray) -> None:
    async for data in stream:
        kept += data
        del kept[:-_KEPT_BYTES]


def _redacted(text: str, secret: str) -> str:
    return text.replace(secret, "[hidden]") if len(secret) >= _MIN_SECRET_CHARS else text
