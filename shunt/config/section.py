"""The base class of every config table, and validation that reports all of a table's problems."""

import copy
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
)
from pydantic_core import ErrorDetails

from shunt.config.problems import Problem, error, suggest


def as_list(value: object) -> object:
    """For a key that takes one string, or a list of them."""
    return [value] if isinstance(value, str) else value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank; write a value, or remove the key")
    return text


def _one_word(text: str) -> str:
    if not (text.isascii() and text.isprintable()) or text.split() != [text]:
        raise ValueError("must be one word of printable ASCII, and not blank")
    return text


def schema_pattern(pattern: str) -> WithJsonSchema:
    """A pattern for the JSON Schema only. A validator does the check, with a better message."""
    return WithJsonSchema({"type": "string", "pattern": pattern})


Text = Annotated[str, AfterValidator(_not_blank), schema_pattern(r"\S")]
# In a router's table, tab completion treats every `Name` as a model id.
Name = Annotated[str, AfterValidator(_one_word), schema_pattern("^[!-~]+$")]
# One name, or a list of them.
Names = Annotated[
    list[Name],
    Field(min_length=1),
    BeforeValidator(
        as_list,
        json_schema_input_type=Name | Annotated[list[Name], Field(min_length=1)],
    ),
]
# TOML's integers have no bound in Python, and these must convert to floats.
_LARGEST = 2**53
Positive = Annotated[int, Field(ge=1, le=_LARGEST)]
Count = Annotated[int, Field(ge=0, le=_LARGEST)]
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]


# The docstrings of a subclass and of its keys are for users: `make generate` copies them into the
# manual and the JSON Schema. As plain strings they cost nothing at start-up.
class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True
    )

    def problems(self) -> Iterator[Problem]:
        """Violations of the rules that span several keys of this table."""
        return iter(())


S = TypeVar("S", bound=Section)

_EXPECTED = {
    "model_type": "must be a table",
    "dict_type": "must be a table",
    "list_type": "must be a list, in square brackets",
    "string_type": "must be a string, in quotes",
    "int_type": "must be a whole number, without quotes",
    "float_type": "must be a number, without quotes",
    "bool_type": "must be true or false, without quotes",
    "too_short": "must not be empty",
}


def read(model: type[S], table: object, *, strict: bool = True) -> tuple[S | None, list[Problem]]:
    """The table as `model`, without its invalid keys, so that later checks can still run."""
    problems: list[Problem] = []
    try:
        section = model.model_validate(table, strict=strict)
    except ValidationError as invalid:
        table = copy.deepcopy(table)
        for detail in invalid.errors():
            problems.append(error(_path(detail["loc"]), _explain(model, detail)))
            _remove(table, detail["loc"])
        try:
            section = model.model_validate(table, strict=strict)
        except ValidationError:
            return None, problems
    # A key that was removed as wrong is not also reported as missing.
    wrong = {problem.path for problem in problems}
    return section, problems + [p for p in section.problems() if p.path not in wrong]


def _path(location: Sequence[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)
    return "".join(steps).replace(".[key]", "").removeprefix(".")


def _explain(model: type[Section], detail: ErrorDetails) -> str:
    # A wrong value may be a pasted secret, so it is not repeated.
    *parents, key = detail["loc"] or ("",)
    match detail["type"]:
        case "extra_forbidden":
            return f"unknown key; {suggest(key, _section_at(model, parents).model_fields)}"
        case "missing":
            return f"is required; add `{key} = ...`"
        case "value_error":
            return str(detail["ctx"]["error"])
        case "literal_error":
            field = next(step for step in reversed(detail["loc"]) if isinstance(step, str))
            known = _section_at(model, parents).model_fields.get(field)
            choices = [c for c in _leaves(known.annotation) if isinstance(c, str)] if known else []
            if choices:
                return f"unknown value; {suggest(detail['input'], choices)}"
        case kind if kind.startswith(("greater_than", "less_than")):
            return detail["msg"].replace("Input should", f"{detail['input']} is out of range; must")
    return _EXPECTED.get(detail["type"], detail["msg"].replace("Input should", "must"))


def _section_at(model: type[Section], location: Sequence[str | int]) -> type[Section]:
    for step in location:
        if field := model.model_fields.get(str(step)):
            inner = (leaf for leaf in _leaves(field.annotation) if isinstance(leaf, type))
            model = next((leaf for leaf in inner if issubclass(leaf, Section)), model)
    return model


def _leaves(annotation: Any) -> Iterator[Any]:
    """The plain types and literal values inside a type annotation."""
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _leaves(argument)
    else:
        yield annotation


def _remove(table: Any, location: Sequence[str | int]) -> None:
    """Removes the innermost key of `location` that exists."""
    holder, last = None, None
    for step in location:
        if isinstance(table, dict) and step in table:
            holder, last = table, step
        elif not (isinstance(table, list) and isinstance(step, int)):
            break
        table = table[step]
    if holder is not None:
        del holder[last]
