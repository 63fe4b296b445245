import pytest

from tests.routing.driver import config


@pytest.fixture(autouse=True)
def configure(home, monkeypatch):
    """Writes the default config file. It starts as a plain stage router."""
    monkeypatch.setenv("COLUMNS", "80")

    def write(*router, **tables):
        (home / "config.toml").write_text(config(*router, **tables))

    write()
    return write
