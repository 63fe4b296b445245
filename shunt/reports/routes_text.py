"""Parts of the JSON from `config.describe` in words, for a terminal or a page."""

from collections.abc import Iterator

from shunt.wire.json_type import Json

# By a step's login, or else its auth mode.
_CREDENTIALS = {
    "openai": "caller's API key",
    "chatgpt": "caller's ChatGPT login",
    "passthrough": "caller's credential",
    "api_key": "own key",
    "none": "no key",
}


def credential_of(step: Json) -> str:
    return _CREDENTIALS[step.get("login") or step["auth"]]


def price_text(price: Json) -> str:
    return f"${price['input']:g}/${price['output']:g}{', assumed' if price['assumed'] else ''}"


def settings_of(section: Json) -> Iterator[tuple[str, object]]:
    """A router's settings but its tiers, by their dotted keys."""
    return _flattened({k: value for k, value in section["settings"].items() if k != "tiers"}, "")


def _flattened(settings: Json, prefix: str) -> Iterator[tuple[str, object]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value != []:
            yield prefix + key, value
