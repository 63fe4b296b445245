"""A fresh copy of the repository, in which one run takes place."""

import stat
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import trio

from shunt.control.claude_defaults import remove_inherited_defaults
from shunt.evaluation.eval_file import CheckFiles
from shunt.evaluation.git import Repository, StoredFile, environment_outside_git
from shunt.evaluation.processes import Finished, run_command


class Workspace:
    def __init__(self, repository: Repository, scratch: Path) -> None:
        self._repository = repository
        # Holds the copy, and whatever else the run needs to keep out of it.
        self.scratch = scratch
        self.folder = scratch / "repo"

    async def run(
        self,
        seconds: float,
        arguments: Sequence[str],
        variables: Mapping[str, str] | None = None,
        stdin: str = "",
    ) -> Finished:
        # The shell's own would say where the original is.
        here = dict.fromkeys(("PWD", "OLDPWD"), str(self.folder))
        # The limits that `shunt env` set in this shell are for another model than the arm's.
        inherited = remove_inherited_defaults(environment_outside_git())
        environment = {**inherited, **here, **(variables or {})}
        return await run_command(arguments, self.folder, environment, seconds, stdin)

    async def run_script(
        self, seconds: float, script: str, wrapper: Sequence[str] = ()
    ) -> Finished:
        return await self.run(seconds, [*wrapper, "sh", "-c", script])

    async def put_in_place(self, check_files: CheckFiles) -> None:
        """Replaces whatever is at these paths. The copy's own git is not trusted for this."""
        files = await self._repository.files(check_files.commit, check_files.paths)
        for path in check_files.paths:
            self._clear(self.folder / path)
        for file in files:
            self._write(file)

    def _clear(self, path: Path) -> None:
        """No link is followed, since the agent may have pointed one at the user's own files."""
        for parent in reversed(path.relative_to(self.scratch).parents[:-1]):
            if (folder := self.scratch / parent).is_symlink() or not folder.is_dir():
                self._set_aside(folder)
                folder.mkdir()
            folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
        self._set_aside(path)

    def _set_aside(self, path: Path) -> None:
        if path.is_dir() and not path.is_symlink():
            path.chmod(stat.S_IRWXU)
            path.rename(mkdtemp(dir=self.scratch))
        else:
            path.unlink(missing_ok=True)

    def _write(self, file: StoredFile) -> None:
        path = self.folder / file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(file.mode):
            path.symlink_to(file.content.decode(errors="surrogateescape"))
        else:
            path.write_bytes(file.content)
            path.chmod(stat.S_IMODE(file.mode))


@asynccontextmanager
async def open_workspace(repository: Repository, commit: str) -> AsyncIterator[Workspace]:
    """Raises `GitError`."""
    scratch = TemporaryDirectory(prefix="shunt-eval-", ignore_cleanup_errors=True)
    try:
        workspace = Workspace(repository, Path(scratch.name).resolve())
        workspace.folder.mkdir()
        await repository.copy(commit, workspace.folder)
        yield workspace
    finally:
        # Deleting a large tree would hold up the turns of other runs.
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(scratch.cleanup)
