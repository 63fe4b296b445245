"""Jinja2, set up so that whatever a user or a model wrote stays text."""

import json
import re
import time
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from shunt import __version__, amounts, labels
from shunt.reports import eval_text, experiment_text, routes_text, session_timeline, status
from shunt.store.session_list import MIN_LOSS_USD
from shunt.web import assets

# Control characters, lone surrogates, and the marks that reverse the text which follows.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_MAX_NAME_CHARS = 120


def render(template: str, **context: Any) -> Markup:
    return Markup(_environment().get_template(f"{template}.html").render(context))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("shunt.web"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "dollars": amounts.dollars,
        "percent": amounts.percent,
        "counted": amounts.counted,
        "duration": amounts.duration,
        "thousands": "{:,}".format,
        "local": _local_time,
        "name": _name,
        "with_code": lambda text: Markup(assets.with_code(str(_printable(text)))),
        "as_json": lambda value: json.dumps(value, ensure_ascii=False),
    }
    environment.globals |= {
        "version": __version__,
        "asset": lambda name: Markup(assets.asset(name)),
        "assets": assets,
        "known_dollars": amounts.known_dollars,
        "MIN_LOSS_USD": MIN_LOSS_USD,
        "labels": labels,
        "eval_text": eval_text,
        "experiment_text": experiment_text,
        "routes_text": routes_text,
        "status_text": status,
        "timeline": session_timeline,
    }
    return environment


def _printable(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return _UNSAFE.sub("\ufffd", str(value)) if is_text else value


def _local_time(moment: float, form: str = "") -> str:
    then = time.localtime(moment)
    usual = "%b %-d, %H:%M" if then.tm_year == time.localtime().tm_year else "%b %-d, %Y, %H:%M"
    return time.strftime(form or usual, then)


def _name(text: str | None, missing: str = "(none)") -> str:
    """A long name is cut, which bounds a report's size."""
    if not text:
        return missing
    return f"{text[:_MAX_NAME_CHARS]}…" if len(text) > _MAX_NAME_CHARS else text
