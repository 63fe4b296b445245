"""What a reader may copy or follow in the docs and the examples is right."""

import re
import textwrap
from pathlib import Path

import pytest

from shunt.config.extra import missing_extra
from shunt.config.trained import FORMAT_VERSION, TrainedCluster, TrainedModel
from shunt.evaluation.eval_file import read_eval_file
from shunt.wire import jsonio
from tests.support.cli import shunt
from tests.support.encoder import write_checkpoint

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```toml\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
EVAL_BLOCK = "# In shunt-eval.toml"
EXAMPLES = [pytest.param(f.read_text(), id=f.name) for f in sorted(ROOT.glob("examples/*.toml"))]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCKS = [
    pytest.param(textwrap.dedent(block), id=f"{page.name}-{number}")
    for page in PAGES
    for number, block in enumerate(BLOCK.findall(page.read_text()), 1)
    if not block.startswith(EVAL_BLOCK)
]


@pytest.fixture
def config(text, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    if '"cluster"' in text and (missing := missing_extra()):
        pytest.skip(missing)
    # The files that the two trained routers' pages have their reader train.
    write_checkpoint(tmp_path)
    scores = [0.5, 0.9]
    trained = TrainedModel(
        FORMAT_VERSION, "e", ["small", "large"], scores, [TrainedCluster([1], scores, 1, "")]
    )
    (tmp_path / "router.json").write_bytes(jsonio.encode(trained))
    (path := tmp_path / "config.toml").write_text(text)
    return path


@pytest.mark.parametrize("text", EXAMPLES)
def test_an_example_passes_a_strict_check_in_80_columns(config):
    result = shunt("check", "--strict", config)
    assert result.code == 0, result.err
    assert max(len(line) for line in result.out.splitlines() if str(config) not in line) <= 80


@pytest.mark.parametrize("text", BLOCKS)
def test_a_block_in_the_docs_passes(config):
    result = shunt("check", config)
    assert result.code == 0, result.err


def test_the_eval_blocks_make_an_eval_file(tmp_path):
    blocks = BLOCK.findall((ROOT / "docs/measuring.md").read_text())
    (path := tmp_path / "eval.toml").write_text("".join(b for b in blocks if EVAL_BLOCK in b))
    file = read_eval_file(path)
    assert (file.wrapper[0], len(file.tasks)) == ("bwrap", 1)


def test_the_readme_shows_what_replay_prints(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shown = re.search(r"```\n(turn .*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    printed = shunt("replay", ROOT / "examples/session.json").out
    assert set(shown.splitlines()) <= set(printed.splitlines())
    assert "saves an estimated" in shown
    assert "Efficient only" in shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
