import tempfile

import pytest

from tests.evaluation.project import Project, Provider


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where the copies go. Each must be gone by the end."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    yield folder
    assert not list(folder.glob("shunt-eval-*"))


@pytest.fixture
def provider(upstreams):
    return Provider(upstreams())


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, tasks=1)
