"""The routers that ask a judge before the turn."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from shunt.config.problems import Problem, error, suggest
from shunt.config.routers.base import NEXT_VERDICT, JudgeBounds, Prompt, Tier, Trigger, two_tiers
from shunt.config.section import Name, Positive, Section, Share
from shunt.labels import Source
from shunt.wire import jsonio


class StrongAndWeak(JudgeBounds):
    classifier_target: Name
    """The judge's model id."""
    strong_target: Name
    """The model for what the weak one is unlikely to solve."""
    weak_target: Name
    """The cheaper model."""
    prompt: Prompt | None = None
    """The judge's instructions, in place of the built-in ones."""
    max_output_tokens: Positive = 4096
    """The most tokens that a verdict may take."""

    def target_keys(self) -> dict[str, str]:
        return {"strong_target": self.strong_target, "weak_target": self.weak_target}

    def judge_keys(self) -> dict[str, str]:
        return {"classifier_target": self.classifier_target}

    def ordered_tiers(self) -> list[Tier]:
        return two_tiers(efficient=self.weak_target, capable=self.strong_target)


class Triggered(JudgeBounds):
    classify_trigger: Trigger = "every_request"
    """When the judge is asked. With every_request, raise max_judge_calls."""
    message_hash_fallback: bool = False
    """With new_session: know a client that sends no session id by its first message."""
    recent_turn_window: Positive | None = None
    """How many last turns the judge sees. Unset: the first and the latest human message."""
    max_output_tokens: Positive = 4096
    """The most tokens that a verdict may take."""

    def problems(self) -> Iterator[Problem]:
        return self.trigger_problems(self.classify_trigger, self.message_hash_fallback)


class Capability(StrongAndWeak, Triggered):
    """A judge estimates whether the weak model can solve the task."""

    type: Literal["llm_classifier"]
    mode: Literal["capability"]
    """What the judge is asked."""
    base_threshold: Share
    """The estimated chance of success from which the weak model serves."""
    threshold_step: Share = 0
    """Raises the bar once if the weak model may not suit the task, twice if it does not."""

    def default(self) -> tuple[str, str]:
        return self.strong_target, Source.CLASSIFIER_DEFAULT

    def way_down(self) -> str:
        return (
            f"A verdict with p_solve of {self.base_threshold:g} or more; the judge is asked "
            f"{NEXT_VERDICT[self.classify_trigger]}, up to {self.max_judge_calls} times."
        )

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if round(self.base_threshold + 2 * self.threshold_step, 9) > 1:
            fix = "base_threshold + 2 * threshold_step is over 1; lower one"
            yield error("threshold_step", fix)


def _references(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from (v for k, v in schema.items() if k in ("$ref", "$dynamicRef") and type(v) is str)
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from _references(part)


def _local_schema(text: str) -> str:
    from jsonschema import SchemaError, validators  # Slow, and only this mode needs it.

    try:
        schema = jsonio.decode(text.encode(), jsonio.Json)
        if not isinstance(schema.get("$schema", ""), str):
            raise SchemaError("$schema is not a string")
        validators.validator_for(schema).check_schema(schema)
    except (jsonio.BadJson, SchemaError) as wrong:
        raise ValueError(f"must be the text of a JSON Schema object: {wrong.message}") from None
    for reference in _references(schema):
        if not reference.startswith("#"):
            raise ValueError(f'has the remote reference "{reference}"; write it out under $defs')
    return text


def _pointer(text: str) -> str:
    if not text.startswith("/"):
        raise ValueError('must be a JSON Pointer into the verdict, such as "/group"')
    return text


class Policy(Section):
    """How a verdict names a group."""

    type: Literal["target_selector"]
    """The only kind of policy."""
    selector: Annotated[str, AfterValidator(_pointer)]
    """A JSON Pointer to the group's name in the verdict, such as /group."""


class Custom(Triggered):
    """A judge follows your prompt and names a group, whose first model serves."""

    type: Literal["llm_classifier"]
    mode: Literal["custom"]
    """What the judge is asked."""
    models: dict[str, Annotated[list[Name], Field(min_length=1)]]
    """Model ids by group. "judge" holds the judge, and "any" every id that may serve."""
    default_target: str
    """The group that serves when the judge fails."""
    prompt: Prompt
    """The judge's instructions."""
    response_schema: Annotated[str, AfterValidator(_local_schema)]
    """The verdict's JSON Schema, as text, with no remote references."""
    policy: Policy

    @property
    def groups(self) -> dict[str, list[str]]:
        """The groups that a verdict may name."""
        return {name: ids for name, ids in self.models.items() if name != "judge"}

    def target_keys(self) -> dict[str, str]:
        return self._keys_of("any")

    def judge_keys(self) -> dict[str, str]:
        return self._keys_of("judge")

    def default(self) -> tuple[str | None, str]:
        return next(iter(self.groups.get(self.default_target, ())), None), Source.CLASSIFIER_DEFAULT

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        for group in ("any", "judge"):
            if group not in self.models:
                yield error(f"models.{group}", f'is required; add `{group} = ["<model id>"]`')
        for group in self.groups if "any" in self.models else ():
            for path, model in self._keys_of(group).items():
                if model not in self.models["any"]:
                    yield error(path, f'"{model}" is not in models.any; add it there')
        if self.default_target not in self.groups:
            fix = suggest(self.default_target, self.groups)
            yield error("default_target", f'must name a group other than "judge"; {fix}')

    def _keys_of(self, group: str) -> dict[str, str]:
        return {f"models.{group}[{i}]": model for i, model in enumerate(self.models.get(group, ()))}


class ClassifierOverlay(Custom):
    """A judge follows your prompt and names the group that serves a subagent."""

    is_overlay: ClassVar[bool] = True

    mode: Literal["custom"] = "custom"
    classify_trigger: Literal["every_request", "new_session"] = "new_session"

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.message_hash_fallback:
            yield error("message_hash_fallback", "subagents are known by their agent id; remove it")
