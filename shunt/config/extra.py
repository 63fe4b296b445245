"""The optional extras: whether each is installed, and the default model of `cluster`."""

from collections.abc import Iterable
from importlib.util import find_spec

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
EMBEDDER_MODULES = ("onnxruntime", "tokenizers", "huggingface_hub")


def missing_extra(modules: Iterable[str] = EMBEDDER_MODULES) -> str | None:
    """How to install the `cluster` extra, if any of these modules of it is missing."""
    if absent := next((module for module in modules if not find_spec(module)), None):
        return (
            f"this needs the `cluster` extra, and {absent} is not installed; run "
            "`pip install '.[cluster]'` in shunt's checkout, or "
            "`pipx inject shunt-router onnxruntime tokenizers huggingface-hub scikit-learn`"
        )
    return None


def missing_postgres() -> str | None:
    if find_spec("psycopg"):
        return None
    return (
        "a store's url needs the `postgres` extra, and psycopg is not installed; run "
        "`pip install '.[postgres]'` in shunt's checkout, or "
        "`pipx inject shunt-router 'psycopg[binary]'`"
    )
