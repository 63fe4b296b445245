"""How a conversation opens: its instructions and first prompt, which every later turn repeats."""

import hashlib
import re
from itertools import islice, takewhile

from shunt.features.text_ends import string_ends
from shunt.wire import jsonio
from shunt.wire.outline import Block, Outline
from shunt.wire.request import Request, raw_blocks

_MAX_MESSAGES = 32
_START_BYTES = 160
_CLOCK = re.compile(r"\d(?:\d{3}-\d\d-\d\d|\d?:\d\d(?::\d\d)?)")
_CLOCK_CHARS = 4096
_REMINDER_CHARS = range(100, 16_384)
# aider's examples, which are the same in every conversation, end with this.
_AFTER_EXAMPLES = "I switched to a new code base."
# Its messages about files change as a conversation goes on, and come before the first prompt.
_ABOUT_FILES = (
    "I have *added these files to the chat*",
    "I am not sharing any files",
    "Don't try and edit any existing code",
    "Here are summaries of some files",
    "Here are some READ ONLY files",
    "I am working with you on code in a git repository",
)
# Requests of opencode, pi and aider that are outside the conversation, by their instructions.
TITLE_INSTRUCTIONS = "You are a title generator"
SIDE_INSTRUCTIONS = (
    TITLE_INSTRUCTIONS,
    "You are a context summarization assistant",
    "You are an expert software engineer that generates concise, one-line Git commit",
    "*Briefly* summarize this partial conversation",
)


def start_of_instructions(request: Request) -> str:
    first = next(iter(raw_blocks(request.fields.get("system"))), None)
    return string_ends(jsonio.decode_or(first, Block, Block()).text, _START_BYTES, 0)


def opening_digest(request: Request) -> str | None:
    """None if there is no prompt. Cache markers and the way that text is wrapped do not count."""
    if not (first := _first_prompt(request)):
        return None
    blocks = request.get("system", list[Block]) or []
    instructions = _text_of(Outline("system", request.get("system", str) or blocks))
    prompt = _without_reminder(_text_of(first), instructions)
    # Some agents put the time at one end of their instructions.
    start, rest = instructions[:_CLOCK_CHARS], instructions[_CLOCK_CHARS:]
    steady = _CLOCK.sub("", start) + rest[:-_CLOCK_CHARS] + _CLOCK.sub("", rest[-_CLOCK_CHARS:])
    digest = hashlib.sha256(jsonio.encode([steady, prompt]))
    for block in first.blocks:
        digest.update(block.source)
    return digest.hexdigest()


def _first_prompt(request: Request) -> Outline | None:
    prompts: list[Outline] = []
    for message in request.outline[:_MAX_MESSAGES]:
        start = _start_of(message) if message.role == "user" else None
        if start and start.startswith(_AFTER_EXAMPLES):
            prompts.clear()
        elif start is not None and not start.startswith(_ABOUT_FILES):
            prompts.append(message)
    return next(iter(prompts), None)


def _without_reminder(prompt: str, instructions: str) -> str:
    """aider repeats the end of its instructions after a prompt, until that is answered."""
    pairs = islice(
        zip(reversed(prompt), reversed(instructions), strict=False), _REMINDER_CHARS.stop
    )
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    if shared not in _REMINDER_CHARS:
        return prompt
    cut = prompt.find("\n\n", max(len(prompt) - shared - 1, 0))
    return prompt[:cut].strip() if cut > 0 else prompt


def _start_of(message: Outline) -> str:
    if isinstance(message.content, str):
        return message.content[:_START_BYTES]
    return string_ends(message.content[0].text, _START_BYTES, 0) if message.content else ""


def _text_of(message: Outline) -> str:
    texts = (jsonio.decode_or(block.text, str, "") for block in message.blocks)
    whole = message.content if isinstance(message.content, str) else "\n".join(texts)
    return jsonio.printable(whole).strip()
