import math
import subprocess
import sys

import pytest

from shunt.config.extra import DEFAULT_EMBEDDER
from shunt.embedding.embedder import EmbedderError, load, locate

pytestmark = pytest.mark.cluster


def cosine(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


@pytest.fixture
def folder(embedder, tmp_path):
    files = locate(DEFAULT_EMBEDDER, download=False)
    (tmp_path / "tokenizer.json").symlink_to(files.tokenizer)
    (tmp_path / "model.onnx").symlink_to(files.model)
    return tmp_path


def test_related_texts_are_nearer(embedder):
    rename, similar, design = embedder.embed(
        ["Rename this variable", "Give the function a new name", "Design a sharded message queue"]
    )
    assert cosine(rename, similar) > cosine(rename, design) + 0.2


@pytest.mark.parametrize(
    "text", ["", " \n", "cut \ud83d", "\0", "漢字" * 5000, "x" * 5_000_000], ids=lambda t: len(t)
)
def test_any_text_gives_a_unit_vector(embedder, text):
    (vector,) = embedder.embed([text])
    assert math.hypot(*vector) == pytest.approx(1)


def test_a_vector_does_not_depend_on_its_neighbours(embedder):
    assert embedder.embed(["fix it", "a longer text " * 9])[0] == embedder.embed(["fix it"])[0]


def test_a_long_text_is_read_at_both_ends(embedder):
    log = "line of a log\n" * 500
    plain, start, middle, end = embedder.embed(
        [log + log, f"why? {log}{log}", f"{log}why? {log}", f"{log}{log} why?"]
    )
    assert middle == plain
    assert plain not in (start, end)


def test_a_folder_serves_like_the_download(embedder, folder):
    assert load(str(folder), download=False).embed(["hi"]) == embedder.embed(["hi"])


@pytest.mark.parametrize("name", ["tokenizer.json", "model.onnx"])
def test_a_damaged_file_is_named(folder, name):
    start = (folder / name).read_bytes()[:1000]
    (folder / name).unlink()
    (folder / name).write_bytes(start)
    with pytest.raises(EmbedderError, match=f"(?s){name} is damaged.*Replace it"):
        load(str(folder), download=False)


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("nobody/nothing", "not downloaded yet. `shunt start`"),
        ("./no-such-folder", "Name a folder with tokenizer.json"),
        ("not an/id/at all", "neither a folder nor a Hugging Face id"),
    ],
)
def test_a_missing_embedder_names_the_fix(name, fix):
    with pytest.raises(EmbedderError, match=fix):
        load(name, download=False)


def test_a_failed_download_names_the_fix(monkeypatch):
    def refuse(*arguments):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(EmbedderError, match="no route\nCheck the id and the network"):
        load("nobody/nothing", download=True)


def test_a_missing_extra_names_the_fix(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(EmbedderError, match=r"pip install '\.\[cluster\]'"):
        load(DEFAULT_EMBEDDER, download=False)


def test_importing_loads_none_of_the_extra():
    code = "import sys, shunt.embedding.embedder, shunt.cli.train; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "onnxruntime", "tokenizers", "huggingface_hub", "sklearn"} & set(modules)
