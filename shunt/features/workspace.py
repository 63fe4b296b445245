"""The project and branch that a client works in, from where the client itself states them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from msgspec import Struct

from shunt.features.text_ends import string_ends, text_ends
from shunt.wire import jsonio
from shunt.wire.outline import Block, Outline
from shunt.wire.request import Request, raw_blocks

MAX_NAME_LENGTH = 100

# These bound the work on a turn, whatever its size.
_MAX_MESSAGES = 4
_MAX_BLOCKS = 16
_SYSTEM_ENDS = 65_536, 8192
_NOTICE_ENDS = 4096, 0

_VALUE = r"([^\n]{1,4096})"
_LINE = r"\n[ \t*-]{0,8}"
_CLAUDE_FOLDER = re.compile("Primary working directory: " + _VALUE)
_OLDER_CLAUDE_FOLDER = re.compile(_LINE + "Working directory: " + _VALUE)
_CLAUDE_BRANCH = re.compile(_LINE + "Current branch: " + _VALUE)
_CLAUDE_ENVIRONMENT = "<system-reminder>\n# Environment\n"
_CLAUDE_CONTEXT = "<system-reminder>\nAs you answer the user's questions"
# Its memory folder is named for the repository's root, with a dash for each other character.
_CLAUDE_MEMORY = re.compile(r"projects[/\\]([A-Za-z0-9-]++)[/\\]memory")
_NOT_ALPHANUMERIC = re.compile(r"[^A-Za-z0-9]")
_CLAUDE_WORKTREE = re.compile(r"[/\\]\.claude[/\\]worktrees[/\\]")
_CODEX_FOLDER = re.compile(r"<environment_context>(?s:.*?)<cwd>([^\n<]++)</cwd>")
_XML_ESCAPES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&apos;": "'", "&amp;": "&"}
_XML_ESCAPE = re.compile("|".join(_XML_ESCAPES))
_OPENCODE = re.compile(
    rf"<env>\n *Working directory: {_VALUE}(?:\n *Workspace root folder: {_VALUE})?"
)
_PI_FOLDER = re.compile(rf"\nCurrent date: [^\n]{{1,40}}\nCurrent working directory: {_VALUE}\Z")
_SEPARATOR = re.compile(r"[/\\]")
_DRIVE = re.compile(r"[A-Za-z]:")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Workspace(NamedTuple):
    project: str | None = None
    branch: str | None = None

    @classmethod
    def named(cls, folder: str | None, branch: str | None = None) -> "Workspace":
        """Keeps only the folder's last name, and makes both safe to show."""
        # A worktree that Claude Code made belongs to the repository around it.
        repository = _CLAUDE_WORKTREE.split(folder or "", maxsplit=1)[0]
        name = repository.strip().replace("\\", "/").rstrip("/").rpartition("/")[2]
        branch = shown_name(branch)
        return cls(
            None if _DRIVE.fullmatch(name) else shown_name(name),
            # git says HEAD when no branch is checked out.
            None if branch == "HEAD" else branch,
        )


class _GitState(Struct):
    root: str | None = None
    branch: str | None = None


class _ClassifierContext(Struct):
    live_cwd: str | None = None
    git_state: _GitState | None = None


class _Safeguard(Struct):
    classifier_context: _ClassifierContext | None = None


class _CodexMetadata(Struct):
    workspaces: jsonio.Fields = {}


def shown_name(name: str | None) -> str | None:
    """Short, and with U+FFFD for each control character, direction mark or lone surrogate."""
    start = (name or "").strip()[: 20 * MAX_NAME_LENGTH]
    encodable = _SURROGATE.sub("\ufffd", start)
    short = jsonio.printable(encodable)[:MAX_NAME_LENGTH]
    return "".join(c if c.isprintable() else "\ufffd" for c in short) or None


def is_opencode(headers: Mapping[str, str]) -> bool:
    return headers.get("user-agent", "").startswith("opencode")


def read_workspace(request: Request, headers: Mapping[str, str]) -> Workspace:
    """Reads only what comes before the first reply, so that no tool's result can set them."""
    blocks = raw_blocks(request.fields.get("system"))[:_MAX_BLOCKS]
    system = _joined(jsonio.decode_or(block, Block, Block()) for block in blocks)
    # These two put AGENTS.md into the system prompt: opencode after its own facts, pi before.
    if is_opencode(headers):
        return _of_opencode(system)
    if found := _PI_FOLDER.search(system[-_SYSTEM_ENDS[1] :]):
        return Workspace.named(found[1])
    opening = list(takewhile(lambda m: m.role != "assistant", request.outline[:_MAX_MESSAGES]))
    notices = _notices(opening)
    if codex := _codex_folder(notices, headers):
        return Workspace.named(codex)
    first_system = next((_text_of(m) for m in opening if m.role == "system"), "")
    return _of_claude_code(request, f"\n{first_system}\n{system}", notices)


def _of_opencode(system: str) -> Workspace:
    if not (found := _OPENCODE.search(system)):
        return Workspace()
    # Outside a repository the root is `/`, which has no name.
    root = Workspace.named(found[2])
    return root if root.project else Workspace.named(found[1])


def _codex_folder(notices: Sequence[str], headers: Mapping[str, str]) -> str | None:
    folder = next((found[1] for found in map(_CODEX_FOLDER.match, notices) if found), None)
    folder = folder and _XML_ESCAPE.sub(lambda escape: _XML_ESCAPES[escape[0]], folder)
    # Headers are decoded as Latin-1, so this gives back the UTF-8 that was sent.
    metadata = headers.get("x-codex-turn-metadata", "").encode("latin-1", "replace")
    roots = list(jsonio.decode_or(metadata, _CodexMetadata, _CodexMetadata()).workspaces)
    around = (root for root in roots if folder and _is_within(folder, root))
    return max(around, key=len, default=roots[0] if roots else folder)


def _is_within(folder: str, root: str) -> bool:
    return folder == root or (folder.startswith(root) and bool(_SEPARATOR.match(folder, len(root))))


def _of_claude_code(request: Request, system: str, notices: Sequence[str]) -> Workspace:
    safeguards: list[_Safeguard] = request.get("safeguards", list[_Safeguard]) or []
    contexts = filter(None, (guard.classifier_context for guard in safeguards))
    context = next((c for c in contexts if c.live_cwd or c.git_state), _ClassifierContext())
    git = context.git_state or _GitState()
    if git.root:
        return Workspace.named(git.root, git.branch)
    environment = next((text for text in notices if text.startswith(_CLAUDE_ENVIRONMENT)), "")
    folder = _first(_CLAUDE_FOLDER, system, environment)
    folder = folder or _first(_OLDER_CLAUDE_FOLDER, system, environment) or context.live_cwd
    # Some versions put CLAUDE.md into the same notice as the git status.
    facts = next((text for text in notices if text.startswith(_CLAUDE_CONTEXT)), "")
    git_status = facts.partition("\n# claudeMd")[0].partition("\n# gitStatus")[2]
    branch = git.branch or _first(_CLAUDE_BRANCH, git_status, system)
    return Workspace.named(folder and _root_around(folder, system), branch)


def _root_around(folder: str, system: str) -> str:
    dashed = _first(_CLAUDE_MEMORY, system) or ""
    root = folder[: len(dashed)]
    matches = root and _is_within(folder, root) and _NOT_ALPHANUMERIC.sub("-", root) == dashed
    return root if matches else folder


def _notices(opening: Sequence[Outline]) -> list[str]:
    """The start of each text that the client put before the first prompt, which comes last."""
    blocks = (b for message in opening if message.role == "user" for b in message.blocks)
    texts = [block for block in islice(blocks, 2 * _MAX_BLOCKS) if block.type == "text"]
    return [_decoded(block, _NOTICE_ENDS) for block in texts[:-1]]


def _text_of(message: Outline) -> str:
    if isinstance(message.content, str):
        return text_ends(message.content, *_SYSTEM_ENDS)
    return _joined(message.content[:_MAX_BLOCKS])


def _joined(blocks: Iterable[Block]) -> str:
    return "\n".join(_decoded(block, _SYSTEM_ENDS) for block in blocks)


def _decoded(block: Block, ends: tuple[int, int]) -> str:
    if len(block.text) > sum(ends):
        return string_ends(block.text, *ends)
    return str(jsonio.decode_or(block.text, str, ""))


def _first(pattern: re.Pattern[str], *texts: str) -> str | None:
    return next((found[1] for found in map(pattern.search, texts) if found), None)
