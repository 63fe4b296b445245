"""The `shunt` command."""

import atexit
import gc
import sys

from shunt.cli import output

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    try:
        _run(sys.argv[1:])
    except KeyboardInterrupt:  # Typer handles it only once it has loaded.
        sys.exit(130)


def _run(arguments: list[str]) -> None:
    # The garbage collector would spend a quarter of the run scanning the loaded models and prices.
    if arguments[:1] == ["check"]:
        gc.disable()
    # Other commands may run for long, so they collect, but seldom. A daemon needs short pauses.
    elif "--foreground" not in arguments:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Otherwise the interpreter scans every object once more as it exits.
    atexit.register(gc.freeze)
    # These run constantly, so they bypass Typer, which imports pydantic to parse any option.
    if arguments == ["statusline"]:
        from shunt.cli.statusline import statusline

        with output.as_command():
            statusline()
    elif arguments in (["status"], ["status", "--json"]):
        from shunt.cli import status_text

        with output.as_command():
            status_text.show(as_json="--json" in arguments)
    elif arguments[:1] == ["__ids"]:
        from shunt.config.completion_ids import completion_ids

        output.say(*completion_ids(*arguments[1:]))
    else:
        from shunt.cli import app

        app.main()


if __name__ == "__main__":
    main()
