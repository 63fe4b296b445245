"""The settings that make Claude Code behave behind shunt as it does on Anthropic's own API.

For a model id that it does not recognise, Claude Code uses a generic system prompt, a 32,000-token
output limit, a 1M-token compaction window and Opus prices. `modelOverrides` fixes all of these, by
declaring the id to be another name for its start model. Environment variables fix only the two
limits, so they are the fallback for `shunt env` and for a start model that is not Claude.

Each of these is a default: it is omitted if the user has set the same thing.
"""

from collections.abc import Mapping
from itertools import count
from typing import NamedTuple

from shunt.catalog import claude
from shunt.control.client import Json
from shunt.control.served_models import ModelChoice, ServedModels
from shunt.wire.ids import plain_id
from shunt.wire.json_values import object_at

# Lists the model-dependent variables that shunt has set, as NAME=VALUE, so that a later launcher
# in the same shell does not take them for the user's own.
INHERITED_DEFAULTS = "SHUNT_CLAUDE_DEFAULTS"

_CONTEXT_WINDOW = "CLAUDE_CODE_MAX_CONTEXT_TOKENS"
_COMPACT_WINDOW = "CLAUDE_CODE_AUTO_COMPACT_WINDOW"
_OUTPUT_LIMIT = "CLAUDE_CODE_MAX_OUTPUT_TOKENS"
_MODEL_DEPENDENT = (_CONTEXT_WINDOW, _COMPACT_WINDOW, _OUTPUT_LIMIT)
# The client's default for a model that it recognises, and the lowest value that it accepts.
_DEFAULT_COMPACT_WINDOW, _MIN_COMPACT_WINDOW = 400_000, 100_000
# These are on by default only with Anthropic's own base URL.
_GATEWAY_FEATURES = {
    "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1",
    "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1",
    "ENABLE_TOOL_SEARCH": "true",
}


class UserSettings(NamedTuple):
    """What the user has set for Claude Code."""

    variables: Mapping[str, object]
    # The contents of the settings files and of `--settings`, highest precedence first.
    documents: list[Json]
    # The values of `--effort` and `--autocompact`.
    effort_option: str | None = None
    compact_window_option: str | None = None

    def find_setting(self, name: str, *models: str | None) -> object:
        """The setting for one of the `models`, or else for all models. None if it is unset."""
        for document in self.documents:
            by_model = object_at(document, "modelSettings")
            for table in (*(object_at(by_model, model or "") for model in models), document):
                if name in table:
                    return table[name]
        return None

    def has_mapping(self, model: str) -> bool:
        """Whether the user has declared which Claude model this id is."""
        for document in self.documents:
            rows = object_at(document, "modelPicker").get("options")
            for row in rows if isinstance(rows, list) else ():
                if isinstance(row, dict) and row.get("model") == model and row.get("behavesAs"):
                    return True
        return any(model in object_at(d, "modelOverrides").values() for d in self.documents)


def build_model_overrides(served: ServedModels, user: UserSettings) -> dict[str, str]:
    """Entries for `modelOverrides`, for each id that starts on a Claude model.

    With a model's exact id as the key, the client would also send shunt's id for that model, as
    after `/model sonnet`. With a prefix, the key only tells the client which model the id is.
    """
    overrides, key_numbers = {}, count(1)
    for model in served.usable_ids:
        start_model = _find_claude_start_model(served, model)
        is_too_small = 0 < (served.choice(model).context_window or 0) < _MIN_COMPACT_WINDOW
        if start_model and not (_is_recognised(model) or is_too_small or user.has_mapping(model)):
            overrides[f"shunt-{next(key_numbers)}/{start_model}"] = model
    return overrides


def build_default_variables(
    served: ServedModels, choice: ModelChoice, user: UserSettings, overrides: Mapping[str, str]
) -> dict[str, str]:
    """`overrides` are the entries that the client gets from `build_model_overrides`, if any."""
    limits = {_CONTEXT_WINDOW: choice.context_window}
    if choice.model and not _is_recognised(model := plain_id(choice.model)):
        is_mapped = model in overrides.values() or user.has_mapping(model)
        limits[_COMPACT_WINDOW] = _choose_compact_window(served, choice, user, is_mapped=is_mapped)
        limits[_OUTPUT_LIMIT] = None if is_mapped else _find_output_limit(served, model)
    defaults = _GATEWAY_FEATURES | {name: str(value) for name, value in limits.items() if value}
    return {name: value for name, value in defaults.items() if name not in user.variables}


def find_selected_effort(served: ServedModels, model: str | None, user: UserSettings) -> str | None:
    """The effort that the user has selected for a session on `model`, if any."""
    start_model = model and _find_claude_start_model(served, model)
    level = (
        user.variables.get("CLAUDE_CODE_EFFORT_LEVEL")
        or user.effort_option
        or user.find_setting("effortLevel", model, start_model)
    )
    return str(level).lower() if str(level).lower() in claude.EFFORTS else None


def describe_defaults(variables: Mapping[str, str]) -> dict[str, str]:
    """The `INHERITED_DEFAULTS` variable to set together with these."""
    pairs = [f"{name}={variables[name]}" for name in _MODEL_DEPENDENT if name in variables]
    return {INHERITED_DEFAULTS: " ".join(pairs)} if pairs else {}


def remove_inherited_defaults(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment without the defaults that `shunt env` or an outer launcher has set."""
    inherited = environment.get(INHERITED_DEFAULTS, "").split()
    return {
        name: value
        for name, value in environment.items()
        if name != INHERITED_DEFAULTS and f"{name}={value}" not in inherited
    }


def _choose_compact_window(
    served: ServedModels, choice: ModelChoice, user: UserSettings, *, is_mapped: bool
) -> int | None:
    model = plain_id(choice.model or "")
    start_model = _find_claude_start_model(served, model)
    if user.compact_window_option or user.find_setting("autoCompactWindow", model):
        return None
    # The client applies a window that is saved for the start model only to a mapped id.
    if saved_window := user.find_setting("autoCompactWindow", start_model):
        return saved_window if isinstance(saved_window, int) and not is_mapped else None
    if not (window := choice.context_window):
        return None
    if not is_mapped:
        return _DEFAULT_COMPACT_WINDOW if window > _DEFAULT_COMPACT_WINDOW else None
    # For a mapped id the client ignores `_CONTEXT_WINDOW`, which the config may have lowered.
    capabilities = claude.facts_of(start_model or "")
    model_window = capabilities.context_window if capabilities else 0
    return window if window < min(model_window, _DEFAULT_COMPACT_WINDOW) else None


def _find_output_limit(served: ServedModels, model: str) -> int | None:
    """The highest limit among the id's Claude models. The daemon lowers it for the others."""
    capabilities = (claude.facts_of(r["chain"][0]["model"]) for r in served.main_routes(model))
    return max((each.max_output_tokens for each in capabilities if each), default=None)


def _find_claude_start_model(served: ServedModels, model: str) -> str | None:
    """Anthropic's id for the model that serves this id's routine turns, if that is Claude."""
    route = served.get_start_route(model)
    return claude.normalise_id(route["chain"][0]["model"]) if route else None


def _is_recognised(model: str) -> bool:
    """Whether it is the id of a Claude model, or an alias such as `opus`."""
    return bool(claude.normalise_id(model)) or model in claude.CLIENT_ALIASES
