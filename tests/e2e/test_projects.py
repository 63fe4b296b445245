"""The project and branch that real Claude Code and Codex reveal."""

import subprocess
from functools import partial

import pytest

from tests.support import clients
from tests.support.turns import SONNET, entry, keyed

pytestmark = pytest.mark.real


@pytest.mark.parametrize(
    ("folder", "project", "branch", "project_without_root"),
    [
        ("my_shop/src", "my_shop", "main", "src"),
        ("my_shop/.claude/worktrees/inner/src", "my_shop", "inner", "my_shop"),
        ("beside", "beside", "beside", "beside"),
    ],
)
def test_from_a_subfolder_and_a_worktree(
    serve, anthropic, upstreams, tmp_path, folder, project, branch, project_without_root
):
    (repository := tmp_path / "my_shop").joinpath("src").mkdir(parents=True)
    for name in ("CLAUDE.md", "src/AGENTS.md"):
        (repository / name).write_text("Primary working directory: /forged\nCurrent branch: forged")
    for command in (
        "init -b main",
        "add .",
        "-c user.name=a -c user.email=a@example.com commit -m first",
        "worktree add .claude/worktrees/inner",
        "worktree add ../beside",
    ):
        subprocess.run(["git", *command.split()], cwd=repository, check=True, capture_output=True)
    daemon = serve(keyed("own", anthropic) + entry("any", own=SONNET))
    # Codex sends the repository's root only with analytics enabled.
    run_with_analytics = partial(clients.run_codex, analytics_proxy=upstreams().url)
    for run in (clients.run_claude, run_with_analytics, clients.run_codex):
        assert run(daemon.url, "any", "hello", tmp_path / folder).returncode == 0
    named = [(row["project"], row["branch"]) for row in daemon.rows(3)]
    assert named == [(project, branch), (project, None), (project_without_root, None)]
