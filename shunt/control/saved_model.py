"""Undoing Claude Code's `/model` when it has saved an id that only shunt serves as the default.

Plain `claude` would otherwise fail. A `SessionEnd` hook runs this module by its name.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from shunt.wire.ids import plain_id


def is_shunt_only(model: object, shunt_only_ids: Collection[str]) -> bool:
    return isinstance(model, str) and plain_id(model) in shunt_only_ids


def build_restore_command(
    settings_file: Path, saved_model: object, shunt_only_ids: Collection[str]
) -> list[str]:
    """The command that puts `saved_model`, the present default, back into `settings_file`."""
    is_usable = isinstance(saved_model, str) and not is_shunt_only(saved_model, shunt_only_ids)
    previous = [f"--previous={saved_model}"] if is_usable else []
    # -P keeps a project's own `shunt` directory from being imported.
    program = [sys.executable, "-P", "-m", "shunt.control.saved_model"]
    return [*program, f"--file={settings_file}", *previous, *(f"--id={i}" for i in shunt_only_ids)]


def restore_model(settings_file: Path, previous: str | None, shunt_only_ids: list[str]) -> None:
    """Changes only the `model` key, and only if it is one of `shunt_only_ids`."""
    path = settings_file.resolve()
    settings = json.loads(path.read_bytes())
    if not (isinstance(settings, dict) and is_shunt_only(settings.get("model"), shunt_only_ids)):
        return
    if previous:
        settings["model"] = previous
    else:
        del settings["model"]
    content = (json.dumps(settings, indent=2, ensure_ascii=False) + "\n").encode()
    with NamedTemporaryFile(dir=path.parent, delete=False) as replacement:
        replacement.write(content)
    shutil.copymode(path, replacement.name)
    Path(replacement.name).replace(path)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--file", type=Path)
    parser.add_argument("--previous")
    parser.add_argument("--id", action="append", default=[])
    # A failing hook shows an error at exit. The next launch warns about an unrestored file.
    options = parser.parse_known_args()[0]
    with suppress(OSError, ValueError):
        if options.file:
            restore_model(options.file, options.previous, options.id)


if __name__ == "__main__":
    main()
