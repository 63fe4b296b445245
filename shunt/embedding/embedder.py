"""Loading an embedding model, and turning texts into unit vectors on the local CPU.

The libraries of the `cluster` extra are imported only when a model is loaded.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from shunt.config.extra import missing_extra
from shunt.config.paths import expanded
from shunt.failure import Failure

if TYPE_CHECKING:
    from onnxruntime import InferenceSession
    from tokenizers import CompiledTokenizer

# Embedding time grows with length, so only the start and end of a long text are read. The
# question usually comes before or after a pasted log, not inside it.
_HEAD_TOKENS = 96
_TAIL_TOKENS = 32
# Well above the length of a token in prose or code.
_CHARACTERS_PER_TOKEN = 12
_TOKENIZER = "tokenizer.json"
# Best first: 8-bit weights run in well under half the time.
_MODELS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_FILE_NAMES = f"{_TOKENIZER} and model.onnx (or onnx/model.onnx)"


class EmbedderError(Failure):
    """The embedder is not installed, not downloaded or not usable."""


class ModelFiles(NamedTuple):
    tokenizer: Path
    model: Path
    fix: str

    def unusable(self, file: Path, cause: Exception) -> EmbedderError:
        problem = f"{file} is damaged or not part of a text embedder ({cause})."
        return EmbedderError(f"{problem}\n{self.fix}")


class Embedder:
    """Safe to share between threads. The model runs without the GIL."""

    def __init__(self, tokenizer: "CompiledTokenizer", session: "InferenceSession") -> None:
        self._tokenizer = tokenizer
        self._session = session
        self._input_names = [node.name for node in session.get_inputs()]

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        # No batches: a quantized model scales its activations per batch, which would make a
        # text's vector depend on the other texts.
        return [self._embed_one(text) for text in texts]

    def _embed_one(self, text: str) -> list[float]:
        import numpy as np

        ids = np.array([self._token_ids(text)], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        try:
            states = self._session.run(None, {name: inputs[name] for name in self._input_names})[0]
        except Exception as error:  # onnxruntime's errors have no narrower base class
            raise EmbedderError(f"the model did not run: {error}") from error
        mean = states.reshape(-1, states.shape[-1]).mean(axis=0, dtype=np.float64)
        vector: list[float] = (mean / np.linalg.norm(mean)).tolist()
        return vector

    def _token_ids(self, text: str) -> list[int]:
        head, tail = _HEAD_TOKENS * _CHARACTERS_PER_TOKEN, _TAIL_TOKENS * _CHARACTERS_PER_TOKEN
        if len(text) > head + tail:
            text = f"{text[:head]} {text[-tail:]}"
        # A JavaScript client can send half a surrogate pair, which the tokenizer refuses.
        text = text.encode(errors="replace").decode()
        ids: list[int] = self._tokenizer.encode(text, padding=None, truncation=None).ids
        return ids[:_HEAD_TOKENS] + ids[_HEAD_TOKENS:][-_TAIL_TOKENS:]


def load(name: str, *, download: bool) -> Embedder:
    """Load a Hugging Face id or a folder. The network is used only for missing files."""
    if missing := missing_extra():
        raise EmbedderError(missing)
    import onnxruntime
    from tokenizers import Tokenizer

    files = locate(name, download=download)
    options = onnxruntime.SessionOptions()
    # No thread pool, which would spin while idle and compete with the daemon's event loop.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4  # failures arrive as exceptions; do not print them too
    try:
        tokenizer = Tokenizer.from_file(str(files.tokenizer)).compile()
    except Exception as error:
        raise files.unusable(files.tokenizer, error) from error
    try:
        session = onnxruntime.InferenceSession(files.model, options, ["CPUExecutionProvider"])
        embedder = Embedder(tokenizer, session)
        # Detects a model of the wrong kind now, and keeps the slow first run out of the first turn.
        embedder.embed(["warm up"])
    except Exception as error:
        raise files.unusable(files.model, error) from error
    return embedder


def portable_name(name: str) -> str:
    """Makes a folder absolute, so it works from any directory. A Hugging Face id is unchanged."""
    if name.startswith(("/", ".", "~")) or Path(name).is_dir():
        return str(expanded(name).resolve())
    return name


def locate(name: str, *, download: bool) -> ModelFiles:
    """Looks in a folder, or in the Hugging Face cache."""
    if (folder := Path(portable_name(name))).is_absolute():
        return _in_folder(folder)
    files = _cached(name)
    if files is None and download:
        _download(name)
        files = _cached(name)
    if files is None:
        raise EmbedderError(
            f"the embedder {name} is not downloaded yet. `shunt start` (or `shunt restart`) and "
            "`shunt train` download it."
        )
    return files


def _in_folder(folder: Path) -> ModelFiles:
    tokenizer = folder / _TOKENIZER
    model = next((folder / file for file in _MODELS if (folder / file).is_file()), None)
    if model is None or not tokenizer.is_file():
        raise EmbedderError(
            f"{folder} holds no embedder. Name a folder with {_FILE_NAMES}, or a Hugging Face id."
        )
    return ModelFiles(tokenizer, model, "Replace it with a good copy.")


def _cached(name: str) -> ModelFiles | None:
    from huggingface_hub import try_to_load_from_cache

    def find(file: str) -> Path | None:
        path = try_to_load_from_cache(name, file)
        return Path(path) if isinstance(path, str) else None

    try:
        tokenizer = find(_TOKENIZER)
    except ValueError as error:
        raise EmbedderError(
            f"the embedder {name!r} is neither a folder nor a Hugging Face id (owner/name)."
        ) from error
    model = next(filter(None, map(find, _MODELS)), None)
    if tokenizer is None or model is None:
        return None
    repository = tokenizer.parents[2]  # <repository>/snapshots/<commit>/tokenizer.json
    fix = f"Delete {repository}; `shunt start` or `shunt train` downloads it again."
    return ModelFiles(tokenizer, model, fix)


def _download(name: str) -> None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    print(f"Downloading the embedder {name} from Hugging Face", file=sys.stderr)
    try:
        hf_hub_download(name, _TOKENIZER)
        for file in _MODELS[:-1]:
            with suppress(EntryNotFoundError):
                hf_hub_download(name, file)
                return
        hf_hub_download(name, _MODELS[-1])
    except Exception as error:  # the hub lets its HTTP library's errors through
        raise EmbedderError(
            f"could not download the embedder {name}: {error}\n"
            f"Check the id and the network, or name a folder with {_FILE_NAMES}."
        ) from error
