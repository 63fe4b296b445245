"""Reading a TOML file that a person wrote. Each `ValueError` has a message for them."""

import re
import tomllib
from pathlib import Path

from shunt.wire.jsonio import Json

_MAX_BYTES = 1024 * 1024


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise ValueError("the file is over the limit of 1 MiB; is it the right one?")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("the file is not UTF-8 text; save it as UTF-8") from None


def parse_toml(text: str) -> Json:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as failure:
        last_line = f"at line {max(len(text.splitlines()), 1)}, where the file ends"
        cause = re.sub("at end of document", last_line, str(failure))
    except RecursionError:
        cause = "values are nested too deeply"
    raise ValueError(f"TOML syntax: {cause}")
