"""The type of a JSON object. It is apart from `jsonio`, which `status` must not wait to load."""

from typing import Any

Json = dict[str, Any]
