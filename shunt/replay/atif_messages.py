"""What an ATIF step said, called and observed, as the content blocks of the Messages API."""

import re
from typing import Any

from msgspec import Struct

from shunt.features.text_calls import FENCED_COMMAND
from shunt.wire.json_values import parse_object, string_at
from shunt.wire.jsonio import Json
from shunt.wire.request import text_block
from shunt.wire.responses.inbound import output_failed

# Harbor adds these to Claude Code's results. They repeat the output, and hide how it ends.
_APPENDIX = re.compile(r"\n\n\[(?:stdout\]\n|stderr\]\n|metadata\] \{|error\] tool reported)")
_CODEX_MODE = re.compile(r"<collaboration_mode>.*?(?:</collaboration_mode>|\Z)", re.DOTALL)
_ERROR_MARK = "[error] tool reported failure"


class _Part(Struct):
    type: str = ""
    text: str | None = None


Content = str | list[_Part] | None


class AtifCall(Struct):
    function_name: str
    tool_call_id: str | None = None
    arguments: Any = None


class _Result(Struct):
    source_call_id: str | None = None
    content: Content = None
    extra: Json | None = None


class Observation(Struct):
    results: list[_Result] | None = None


def user_blocks(content: Content) -> list[Json]:
    text = _text_of(content)
    return [*([text_block(text)] if text else []), *_images_in(content)]


def system_blocks(content: Content) -> list[Json]:
    """Text that no person typed goes into a reminder, so that it is never taken for a prompt."""
    # Codex's notice of plan mode is recognised only as a block of its own.
    text = _text_of(content)
    modes, rest = _CODEX_MODE.findall(text), _CODEX_MODE.sub("", text)
    reminder = [f"<system-reminder>{rest}</system-reminder>"] if rest else []
    return [text_block(each) for each in (*reminder, *modes)]


def step_blocks(
    message: Content,
    calls: list[AtifCall],
    observation: Observation | None,
    step: int,
    agent: str | None,
) -> tuple[list[Json], list[Json]]:
    """The blocks of an agent's reply, and those of the user message that answers it."""
    text, results = _text_of(message), (observation and observation.results) or []
    if results and not calls:
        text, calls = _call_in(text)
    if len(results) == 1 and sum(bool(_keystrokes(call)) for call in calls) > 1:
        calls = _as_one_command(calls)
    answers, spare = _paired(calls, results)
    said: list[Json] = [text_block(text)] if text else []
    answered: list[Json] = []
    for index, (call, result) in enumerate(zip(calls, answers, strict=True)):
        # Agents reuse their ids from step to step, or leave them out.
        id = f"call_{step}_{index}"
        said.append(
            {"type": "tool_use", "id": id, "name": call.function_name, "input": _input(call)}
        )
        if result:
            answered.append(_result_block(id, result, agent))
    return said, answered + [b for each in spare for b in system_blocks(each.content)]


def _call_in(text: str) -> tuple[str, list[AtifCall]]:
    """For a step that has a result but no call: the rest of its text, and the call it implies."""
    if not (fenced := FENCED_COMMAND.search(text)):
        return text, [AtifCall("action")]
    return text.replace(fenced[0], "", 1), [AtifCall("bash", arguments={"command": fenced[1]})]


def _as_one_command(calls: list[AtifCall]) -> list[AtifCall]:
    """Terminus types a batch of commands, and then sees one screen for all of them."""
    typed = [call for call in calls if _keystrokes(call)]
    script = "".join(_keystrokes(call).removesuffix("\n") + "\n" for call in typed)
    others = [call for call in calls if "keystrokes" not in _input(call)]
    return [AtifCall(typed[0].function_name, arguments={"keystrokes": script}), *others]


def _paired(
    calls: list[AtifCall], results: list[_Result]
) -> tuple[list[_Result | None], list[_Result]]:
    """Each call's result, and the results left over. Those that name no call go in order."""
    places = {call.tool_call_id: at for at, call in enumerate(calls) if call.tool_call_id}
    linked: dict[int, _Result] = {}
    unlinked = []
    for result in results:
        if (at := places.pop(result.source_call_id or "", None)) is None:
            unlinked.append(result)
        else:
            linked[at] = result
    rest = iter(unlinked)
    return [linked.get(at) or next(rest, None) for at in range(len(calls))], list(rest)


def _result_block(call_id: str, result: _Result, agent: str | None) -> Json:
    whole = _text_of(result.content)
    text = _APPENDIX.split(whole, maxsplit=1)[0]
    images = _images_in(result.content)
    # The format has no error flag. Some agents add one, and the daemon infers Codex's.
    flagged = whole.endswith(_ERROR_MARK) or (result.extra or {}).get("is_error") is True
    return {
        "type": "tool_result",
        "tool_use_id": call_id,
        "content": [text_block(text), *images] if images else text,
        "is_error": flagged or (agent == "codex" and output_failed(text)),
    }


def _text_of(content: Content) -> str:
    if isinstance(content, list):
        return "\n".join(part.text for part in content if part.text)
    return content or ""


def _images_in(content: Content) -> list[Json]:
    parts = content if isinstance(content, list) else []
    return [{"type": "image"} for part in parts if part.type == "image"]


def _input(call: AtifCall) -> Json:
    """Some agents log the arguments as the JSON text that the model wrote."""
    if isinstance(call.arguments, str):
        return parse_object(call.arguments) or {"command": call.arguments}
    return call.arguments if isinstance(call.arguments, dict) else {}


def _keystrokes(call: AtifCall) -> str:
    return string_at(_input(call), "keystrokes")
