"""The detached serving process. It reports how starting went as one JSON value on stdout."""

import gc
import json
import os
import sys
from contextlib import suppress

from shunt.daemon.options import Options, Startup
from shunt.daemon.supervisor import detach_output
from shunt.failure import AlreadyRunning, Failure, described


def _report(**outcome: object) -> None:
    # The command may have been interrupted, which is no reason to stop serving.
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(outcome).encode() + b"\n")
    detach_output()


def _ready(url: str, _source: str) -> None:
    gc.enable()
    _report(url=url)


def main() -> None:
    # Almost nothing that start-up allocates is garbage, so collecting would only delay it.
    gc.disable()
    from shunt.daemon import process

    options = Options(*json.loads(sys.argv[1]))
    startup = Startup(*json.loads(sys.argv[2]) if sys.argv[2:] else ())
    try:
        process.run(options, _ready, startup)
    except AlreadyRunning:
        _report()
    except (Failure, OSError) as failure:
        _report(error=described(failure))
        sys.exit(1 if startup.crash else 0)


if __name__ == "__main__":
    main()
