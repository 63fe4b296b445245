"""Running the `shunt` command: in this process for speed, or as the installed program."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from shunt.cli.app import main

PROGRAM = Path(sys.executable).with_name("shunt")


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def shunt(*arguments, stdin=b""):
    out, err = io.StringIO(), io.StringIO()
    piped = io.TextIOWrapper(io.BytesIO(stdin.encode() if isinstance(stdin, str) else stdin))
    with (
        patch.multiple(sys, argv=["shunt", *map(str, arguments)], stdin=piped),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as leaving:
            return Result(leaving.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")


def installed(*arguments, **options):
    done = subprocess.run(
        [PROGRAM, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    return Result(done.returncode, done.stdout, done.stderr)
