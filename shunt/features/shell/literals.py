"""Takes here-documents and long strings out of a script, and bounds the rest, before parsing.

tree-sitter-bash loses the pipeline in `python <<E 2>&1 | tail`, cannot recover from a here-document
whose end was cut off, and takes quadratic time on long runs of operators or stray words.
"""

import re
from itertools import islice
from typing import NamedTuple

from shunt.features.text_ends import GAP

_LONG_STRING = 60
_MAX_TOKENS = 400
# What the parser is given of each end of a script.
_END_CHARACTERS = 1000
_END_SEPARATORS = 160

_TOKEN = re.compile(
    r"""\\.|\n|\#(?<![^\s;]\#)[^\n]*+|<<<|'[^']*+'?"""
    # A commit message is often written as "$(cat <<E ...)".
    r"""|"\$\(cat\ (?=<<)|"(?:[^"\\]++|\\.)*+"?"""
    r"""|<<-?[ \t]*+\\?['"]?(?P<delimiter>[A-Za-z_][\w.-]*+)['"]?|<<""",
    re.DOTALL,
)
# Left-out text, or a line of encoded data, which is not a command either.
_GAP = re.compile(rf"{GAP}|\n[0-9A-Za-z]{{24,}}+\n")
_REST_OF_COMMAND = re.compile(r"[^\n;&]*+(?:;|&&)?")
_ANY_DELIMITER = re.compile(r"\n[A-Z_]{2,12}+(?=\n|\Z)")
_ESCAPED_IN_QUOTES = re.compile(r'\\(["\\$`])')
_SEPARATOR_BYTES = b"|&;<>(){}[]$` \t\n\0"
_SEPARATOR = re.compile(f"[{re.escape(_SEPARATOR_BYTES.decode())}]")


class Literals(NamedTuple):
    """The text that each placeholder stands for."""

    documents: dict[str, str]
    strings: dict[str, str]


def extract_literals(script: str) -> tuple[str, Literals]:
    """The script with a placeholder for each literal. A here-document becomes `< placeholder`."""
    literals = Literals({}, {})
    parts: list[str] = []
    awaited: list[tuple[str, str]] = []
    position = 0
    in_message = passed_gap = False
    for index in range(_MAX_TOKENS):
        if not (found := _TOKEN.search(script, position)):
            break
        parts.append(script[position : found.start()])
        token, (at, position) = found[0], found.span()
        if found["delimiter"]:
            awaited.append((f"__document{index}", found["delimiter"]))
            token = f"< __document{index}"
        elif token == "\n" and not (awaited or passed_gap) and (gap := _GAP.match(script, at)):
            # The word before it and the command after it are incomplete.
            parts[-1] = parts[-1][: parts[-1].rfind(" ") + 1]
            position, passed_gap = _resume_after_gap(script, gap.end()), True
        elif token == "\n":
            for name, delimiter in awaited:
                literals.documents[name], position = _read_document(script, position, delimiter)
            awaited.clear()
            if in_message and (end := script.find(')"', position, position + _LONG_STRING)) >= 0:
                token, position = ")", end + 2
            in_message = False
        elif token == '"$(cat ':
            token, in_message = token[1:], True
        elif token[0] in "'\"" and _needs_placeholder(token):
            text = token[1:].removesuffix(token[0])
            plain = _ESCAPED_IN_QUOTES.sub(r"\1", text) if token[0] == '"' else text
            token = f"__string{index}"
            literals.strings[token] = plain
        elif token[0] == "#" or token in ("<<", "\\\n"):
            token = " "
        parts.append(token)
    rest = script[position:]
    return _bounded("".join(parts) + rest.replace("<<", "<")), literals


def _needs_placeholder(string: str) -> bool:
    if "\n" in string or "<<" in string:
        return True
    # One that starts with a variable may be the path of the program.
    return len(string) > _LONG_STRING and string[1] != "$"


def _read_document(script: str, start: int, delimiter: str) -> tuple[str, int]:
    """The text of a here-document, and where the script goes on."""
    at = start
    while (at := script.find(delimiter, at)) >= 0:
        end = script.find("\n", at)
        end = len(script) if end < 0 else end
        if script[script.rfind("\n", 0, at) + 1 : end].strip() == delimiter:
            return script[start:at], end + 1
        at = end
    # Its end was left out, and the text after the gap may belong to a later document.
    if other := _ANY_DELIMITER.search(script, max(script.find(GAP, start), start)):
        return script[start : other.start()], other.end()
    return script[start:], len(script)


def _resume_after_gap(script: str, start: int) -> int:
    """Skips the end of a here-document or a command that began in the gap."""
    opening = script.find("<<", start)
    end = _ANY_DELIMITER.search(script, start, opening if opening >= 0 else len(script))
    end = end or _REST_OF_COMMAND.match(script, start)
    return end.end() if end else start


def _bounded(script: str) -> str:
    data = script.encode(errors="replace")
    separators = len(data) - len(data.translate(None, _SEPARATOR_BYTES))
    if len(script) <= 2 * _END_CHARACTERS and separators <= 2 * _END_SEPARATORS:
        return script
    head = _start_of(script)
    tail = _start_of(script[len(head) :][::-1])[::-1]
    # The rest of a command that was cut would be taken for another command.
    return f"{head}\n{tail}" if "\n" in script or ";" in script or "&&" in script else head


def _start_of(script: str) -> str:
    """As much as the parser is given, in whole commands if possible."""
    excess = next(
        islice(_SEPARATOR.finditer(script, 0, _END_CHARACTERS), _END_SEPARATORS, None), None
    )
    start = script[: excess.start() if excess else _END_CHARACTERS]
    if start == script:
        return start
    end = max(map(start.rfind, ("\n", ";", "&&")))
    return start[:end] if end > 0 else start
