"""`shunt-eval.toml`: the tasks, the arms, and how to run the agent."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from shunt.config.problems import ConfigError, Problem, error, suggest
from shunt.config.section import Name, Section, Text, read
from shunt.config.toml_file import parse_toml, read_text

# Linux allows 128 KiB for one argument or variable.
MAX_TEXT_BYTES = 100_000
PLACEHOLDER = re.compile(r"\{(prompt|model|workspace)\}")

_INTERPRETER = re.compile(r"(?:a|ba|da|k|z|fi|t?c|pw)?sh|su|python[\d.]*|node|perl|ruby")
_SCRIPT_OPTION = re.compile(r"-[a-z]*c[a-z]*|-e|--eval|--?command", re.IGNORECASE)


def _argument(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise ValueError(f"is over the limit of {MAX_TEXT_BYTES // 1000} KB; shorten it")
    return text


def _inside_repository(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or not path.parts or {"..", ".git"} & set(path.parts):
        raise ValueError("must be a path inside the repository, such as tests/test_app.py")
    return str(path)


Argument = Annotated[str, AfterValidator(_argument)]
NonBlankArgument = Annotated[Text, AfterValidator(_argument)]


class CheckFiles(Section):
    commit: NonBlankArgument
    paths: Annotated[
        list[Annotated[NonBlankArgument, AfterValidator(_inside_repository)]], Field(min_length=1)
    ]


class Task(Section):
    id: NonBlankArgument
    commit: NonBlankArgument
    prompt: NonBlankArgument
    check: NonBlankArgument
    check_files: CheckFiles | None = None


class EvalFile(Section):
    repo: NonBlankArgument = "."
    client: Literal["claude", "codex"] = "claude"
    command: Annotated[list[Argument], Field(min_length=1)] | None = None
    client_args: list[Argument] = Field(default_factory=list)
    allow: list[NonBlankArgument] = Field(default_factory=list)
    wrapper: list[Argument] = Field(default_factory=list)
    arms: Annotated[list[Name], Field(min_length=1)]
    baseline: Name | None = None
    setup: NonBlankArgument | None = None
    timeout_minutes: Annotated[float, Field(gt=0, le=24 * 60)] = 20
    tasks: Annotated[list[Task], Field(min_length=1)]

    @property
    def agent(self) -> Literal["claude", "codex", "command"]:
        return "command" if self.command else self.client

    @property
    def timeout_seconds(self) -> float:
        return self.timeout_minutes * 60

    def problems(self) -> Iterator[Problem]:
        if self.command and "client" in self.model_fields_set:
            yield error("command", "excludes `client`; remove one of them")
        if self.baseline and self.baseline not in self.arms:
            yield error("baseline", f"is not one of the arms; {suggest(self.baseline, self.arms)}")
        for key, names in (("arms", self.arms), ("tasks", [task.id for task in self.tasks])):
            for name in (name for name, count in Counter(names).items() if count > 1):
                yield error(key, f'"{name[:100]}" is there twice; remove or rename one')
        if _puts_text_in_a_script([*self.wrapper, *(self.command or ()), *self.client_args]):
            yield error(
                "command" if self.command else "wrapper",
                "a shell would run {prompt} or {model} as code; in the script, write "
                '"$SHUNT_EVAL_PROMPT" or "$ANTHROPIC_MODEL" instead',
            )


def read_eval_file(path: Path) -> EvalFile:
    """Raises `Failure`, with every problem that the file has."""
    try:
        parsed, problems = read(EvalFile, parse_toml(read_text(path)))
    except OSError as failure:
        cause = f"cannot read the file: {failure.strerror}; `shunt eval init` writes one"
        parsed, problems = None, [error("", cause)]
    except ValueError as failure:
        parsed, problems = None, [error("", str(failure))]
    if problems or not parsed:
        raise ConfigError(str(path), problems)
    return parsed


def _puts_text_in_a_script(words: list[str]) -> bool:
    """Whether a placeholder is in the script of `sh -c` or the like, rather than after it."""
    in_interpreter = script_follows = False
    for word in words:
        if script_follows and not word.startswith("-"):
            if "{prompt}" in word or "{model}" in word:
                return True
            in_interpreter = script_follows = False
        elif in_interpreter and word.startswith("-"):
            script_follows |= bool(_SCRIPT_OPTION.fullmatch(word))
        # The options after a script's file are that script's own.
        elif not in_interpreter or "." in word or "/" in word:
            in_interpreter = bool(_INTERPRETER.fullmatch(PurePosixPath(word).name))
    return False
