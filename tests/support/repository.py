"""A git repository that a test builds commit by commit."""

import os
import subprocess

_IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.com")


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *_IDENTITY, *arguments]
        return subprocess.check_output(command, cwd=self.folder, env=environment, text=True).strip()

    def commit(self, message, files):
        """`files` has each one's text by its path. Returns the commit's id."""
        for name, text in files.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def snapshot(self):
        """Every file's content, git's own included."""
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}
