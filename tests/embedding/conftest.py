import pytest

from shunt.config.extra import DEFAULT_EMBEDDER, missing_extra
from shunt.embedding.embedder import load

# These import its libraries.
collect_ignore = ["test_train.py", "test_train_heads.py"] if missing_extra() else []


@pytest.fixture(scope="session")
def embedder():
    return load(DEFAULT_EMBEDDER, download=True)
