import pytest

from shunt.config_loader import load


@pytest.fixture
def loaded(tmp_path):
    """Load this text or these bytes, with only the variables given."""

    def load_text(text, bind=None, **environment):
        path = tmp_path / "config.toml"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return load(path, bind=bind, environment=environment)

    return load_text
