"""Reading the user's repository, and copying commits out of it. Nothing here writes to it."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import trio

from shunt.failure import Failure

# Enough for `git log` and `git blame` to be of use, and quick to copy from a large repository.
_COPIED_COMMITS = 100
_SHA256_LENGTH = 64
# Git sets these for a hook or an alias. They would point a copy's commands at the original.
_LOCATION_VARIABLES = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE"),
)


class GitError(Failure):
    pass


class Commit(NamedTuple):
    id: str
    parents: list[str]
    message: str
    # The files that it adds or changes, and those that it deletes. A merge has none.
    written: list[str]
    deleted: list[str]


class StoredFile(NamedTuple):
    path: str
    # As git writes it: 100644, 100755, or 120000 for a symbolic link.
    mode: int
    content: bytes


class Repository(NamedTuple):
    folder: Path
    git_folder: Path

    @classmethod
    async def at(cls, folder: Path) -> Self:
        try:
            found = await _git(folder, "rev-parse", "--git-common-dir")
        except GitError as failure:
            raise GitError(f"{folder} cannot be read as a git repository: {failure}") from None
        return cls(folder, (folder / os.fsdecode(found.removesuffix(b"\n"))).resolve())

    async def commit_id(self, name: str) -> str | None:
        """The full id for a branch, a tag or a short id. None if there is no such commit."""
        options = ("--verify", "--quiet", "--end-of-options")
        try:
            found = await _git(self.folder, "rev-parse", *options, f"{name}^{{commit}}")
        except GitError:
            return None
        return found.decode().strip()

    async def history(self, limit: int) -> list[Commit]:
        """The latest commits of the current branch, newest first."""
        if not await self.commit_id("HEAD"):
            return []
        options = ("-z", "--name-status", "--no-renames", "--no-relative", "--no-show-signature")
        layout = ("--encoding=UTF-8", "--format=%x00%x00%H %P%n%B")
        log = await _git(self.folder, "log", f"-{limit}", *options, *layout, "HEAD", "--")
        return [_parse_commit(record) for record in (b"\0" + log).split(b"\0\0\0")[1:]]

    async def files(self, commit: str, paths: Sequence[str]) -> list[StoredFile]:
        """The files at or under these paths."""
        listed = await _git(self.folder, "ls-tree", "-rz", "--full-tree", commit, "--", *paths)
        entries = [entry.split(b"\t", 1) for entry in listed.split(b"\0") if entry]
        blobs = [(*facts.split(), path) for facts, path in entries if b" blob " in facts]
        wanted = b"".join(blob[2] + b"\n" for blob in blobs)
        contents = io.BytesIO(await _git(self.folder, "cat-file", "--batch", stdin=wanted))
        files = []
        for mode, _, _, path in blobs:
            if not (size := contents.readline().split()[-1]).isdigit():
                raise GitError(f"the repository lacks the content of {os.fsdecode(path)}")
            content = contents.read(int(size) + 1)[:-1]
            files.append(StoredFile(os.fsdecode(path), int(mode, 8), content))
        return files

    async def copy(self, commit: str, target: Path) -> None:
        """A new repository at this commit, with no later object and no trace of the original."""
        hashing = "sha256" if len(commit) == _SHA256_LENGTH else "sha1"
        await _git(target, "init", "--quiet", "--template=", f"--object-format={hashing}")
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        source = (f"--depth={_COPIED_COMMITS}", "--update-shallow", str(self.git_folder), commit)
        await _git(target, "fetch", *options, "--no-auto-gc", *source)
        await _git(target, "checkout", "--quiet", "-B", "main", commit, "--")


def environment_outside_git() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}


async def _git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    # Only version 2 of the protocol fetches a commit that no branch points at.
    settings = ("protocol.version=2", "protocol.file.allow=always", f"core.hooksPath={os.devnull}")
    options = [word for setting in settings for word in ("-c", setting)]
    try:
        done = await trio.run_process(
            ["git", "-C", str(folder), "--literal-pathspecs", *options, *arguments],
            stdin=stdin,
            capture_stdout=True,
            capture_stderr=True,
            check=False,
            env=environment_outside_git() | {"GIT_LFS_SKIP_SMUDGE": "1"},
            # Ctrl-C is for shunt to handle, and must not read as a failure of git.
            start_new_session=True,
        )
    except FileNotFoundError:
        raise GitError("`git` is not on the PATH; install it") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise GitError(said.removeprefix("fatal: ") or f"git {arguments[0]} failed")
    return done.stdout


def _parse_commit(record: bytes) -> Commit:
    head, *fields = record.split(b"\0")
    ids, _, message = head.decode(errors="replace").partition("\n")
    own, *parents = ids.split()
    changes = list(zip(fields[::2], map(os.fsdecode, fields[1::2]), strict=False))
    written = [path for status, path in changes if status.strip() != b"D"]
    deleted = [path for status, path in changes if status.strip() == b"D"]
    return Commit(own, parents, message.strip(), written, deleted)
