"""The few man macros that the pages use."""

import re
from collections.abc import Iterable

from shunt import __version__
from tools.generate.commands import NOTICE

# Without these, a formatter may set typographic forms that a shell or TOML would not take.
_ESCAPES = str.maketrans(
    {"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "~": r"\(ti", "^": r"\(ha"}
)


def document(name: str, section: int, summary: str, body: Iterable[str]) -> str:
    head = [
        f'.\\" {NOTICE}',
        # No date, so that a page changes only when the code does.
        f'.TH {text(name.upper())} {section} "" "shunt {__version__}" "shunt manual"',
        ".nh",
        ".ad l",
        ".SH NAME",
        text(f"{name} - {summary[0].lower()}{summary[1:]}"),
    ]
    return "\n".join([*head, *body]) + "\n"


def text(words: str) -> str:
    """Escapes the text. Anything between backticks is set in bold."""
    escaped = re.sub("`(.*?)`", r"\\fB\1\\fR", words.translate(_ESCAPES))
    return rf"\&{escaped}" if escaped.startswith(".") else escaped


def bold(words: str) -> str:
    return rf"\fB{text(words)}\fR"


def italic(words: str) -> str:
    return rf"\fI{text(words)}\fR"


def paragraphs(texts: Iterable[str]) -> str:
    return "\n.PP\n".join(map(text, texts))


def item(label: str, description: str) -> str:
    """`label` is roff already."""
    return f".TP\n{label}\n{text(description)}"


def terms(heading: str, meanings: dict[str, str]) -> str:
    return "\n".join([f".SH {heading}", *(item(bold(k), v) for k, v in meanings.items())])


def reference(name: str, section: int) -> str:
    return f"{bold(name)}({section})"
