"""The config files that `shunt init` writes."""

import tomllib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomlkit

from shunt.catalog import claude
from shunt.config.document import built_in_text
from shunt.config.presets import PRESETS, PROFILES, Preset
from shunt.failure import Failure
from shunt.wire.jsonio import Json

# The comments that enclose a profile's tables for Codex.
_CODEX_START, _CODEX_END = "# The same for Codex.\n", "\n# Claude Code's housekeeping"
_LOCAL_MODEL = """
# The window that the server was started with. Longer turns go to a higher tier.
[models.limits]
context_window = 32768

# USD per million tokens.
[models.price]
input = 0
output = 0
"""
OVERFLOW_DAILY_USD = 10

_OVERFLOW_TABLES = """
# This serves once your subscription is spent, or while that is down.
# It {key}.
[[upstreams]]
name = "overflow"
provider = "{preset}"
base_url = "{base_url}"
overflow = true

# The cap counts only what you pay for, and never holds back the subscription.
[budget]
daily_usd = {daily_usd}
action = "refuse"
count = "paid"

# Each model's name on your own login, and on the overflow upstream.
"""
_OVERFLOW_ENTRY = """[[models]]
id = "{model}"
upstream_model = {{ {chain} }}
"""


def starter_text(preset_name: str | None, profile: str = PROFILES[0]) -> str:
    text = built_in_text() if profile == PROFILES[0] else _text_of(f"profiles/{profile}.toml")
    # A ChatGPT login cannot serve Claude Code, and every profile has it for Codex already.
    if preset_name is None or PRESETS[preset_name].takes_login:
        return text
    preset = PRESETS[preset_name]
    is_anthropic = preset_name == "anthropic"
    # With a fixed id, the user changes a local server's model name in only one place.
    model_id = preset.model if preset.key_variable else "local"
    family = claude.family_and_version(model_id)
    tier = family[0] if family else preset_name if preset.key_variable else "local"
    return _text_of("preset.toml.in").format(
        # "openai" would replace the built-in upstream, and put Codex's login on this key.
        name="openai-key" if preset_name == "openai" else preset_name,
        provider=preset_name,
        base_url=preset.base_url,
        key=_key_note(preset),
        claude="it too" if is_anthropic else "Anthropic, with the caller's own key or login",
        router=_router_with(text, tier, model_id),
        id=model_id,
        model=preset.model,
        local="" if preset.key_variable else _LOCAL_MODEL,
        codex=text.partition(_CODEX_START)[2].partition(_CODEX_END)[0],
    )


def with_overflow(starter: str, preset_name: str) -> str:
    """Adds the tables for `--overflow`: a key or a local model behind the login."""
    preset = PRESETS[preset_name]
    upstream = _OVERFLOW_TABLES.format(
        key=_key_note(preset),
        preset=preset_name,
        base_url=preset.base_url,
        daily_usd=OVERFLOW_DAILY_USD,
    )
    tables = tomllib.loads(starter)
    declared = {entry["id"] for entry in tables["models"]}
    models = [model for model in dict.fromkeys(_targets(tables)) if model not in declared]
    return starter + upstream + "\n".join(_overflow_entry(model, preset_name) for model in models)


def write_starter(path: Path, text: str, *, overwrite: bool) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with path.open("w" if overwrite else "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise Failure(f"{path} exists; --force replaces it") from None


def _router_with(profile: str, tier: str, model_id: str) -> str:
    """The keys of the profile's router, with this model as its lowest tier."""
    router: Any = tomlkit.parse(profile.partition("[models.router]\n")[2].partition("\n\n")[0])
    if "tiers" not in router:
        router["efficient_target"] = model_id
        return f"{router.as_string()}\nfallback = true  # if one tier is down, use the other"
    tiers = router["tiers"]
    # Haiku would be no step up from the provider's model.
    if tiers[0]["name"] == "haiku":
        del tiers[0]
    if tiers[0]["target"] != model_id:
        tiers.insert(0, tomlkit.value(f'{{ name = "{tier}", target = "{model_id}" }}'))
    router["execute" if "execute" in router else "start"] = tier
    return f"# This is the profile below, with {model_id} as its lowest tier.\n{router.as_string()}"


def _targets(tables: Json) -> Iterator[str]:
    for entry in tables["models"]:
        router = entry.get("router", {})
        yield from (tier["target"] for tier in router.get("tiers", ()))
        yield from (target for key, target in router.items() if key.endswith("_target"))
    yield from tables.get("auxiliary", {}).get("targets", {}).values()


def _overflow_entry(model: str, preset_name: str) -> str:
    logins = ("anthropic",) if claude.is_claude(model) else ("openai", "chatgpt")
    # A vendor's own key keeps the tier's model.
    stand_in = model if preset_name in logins else PRESETS[preset_name].model
    chain = [*(f'{name} = "{model}"' for name in logins), f'overflow = "{stand_in}"']
    return _OVERFLOW_ENTRY.format(model=model, chain=", ".join(chain))


def _key_note(preset: Preset) -> str:
    return f"takes its key from ${preset.key_variable}" if preset.key_variable else "needs no key"


def _text_of(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
