"""The style and scripts that each page carries, and the security policy that allows only them.

The daemon imports this, so it loads no template.
"""

import hashlib
import re
from base64 import b64encode
from functools import cache
from html import escape
from importlib.resources import files

STYLE = "style.css"
DASHBOARD_SCRIPT = "dashboard.js"
REPORT_SCRIPT = "report.js"


@cache
def asset(name: str) -> str:
    return files("shunt.web").joinpath("static", name).read_text(encoding="utf-8")


@cache
def security_policy(*, served: bool) -> str:
    script = DASHBOARD_SCRIPT if served else REPORT_SCRIPT
    rules = ["default-src 'none'", "base-uri 'none'", "img-src data:"]
    rules += [f"style-src {_hash(STYLE)}", f"script-src {_hash(script)}"]
    if served:
        rules += ["connect-src 'self'", "form-action 'self'", "frame-ancestors 'none'"]
    else:
        rules.append("form-action 'none'")
    return "; ".join(rules)


def error_page(title: str, message: str) -> str:
    return asset("error.html").format(
        title=escape(title), message=with_code(message), style=asset(STYLE)
    )


def with_code(sentence: str) -> str:
    """As HTML, with what is between backticks shown as code."""
    return re.sub("`([^`]+)`", r"<code>\1</code>", escape(sentence))


def _hash(name: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(asset(name).encode()).digest()).decode()}'"
