"""shunt as a user gets it: built, installed away from the checkout, and run."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from http.client import HTTPConnection
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from tests.support import cache
from tests.support.daemon import HEADERS, Response
from tests.support.shared import ROOT

PIPX_VERSION = "1.21.8"
JUNK = (".env", "notes.txt", "shunt/__pycache__/x.pyc", ".cache/model", "dist/old.whl")
SHARED = (
    "bash-completion/completions/shunt",
    "zsh/site-functions/_shunt",
    "fish/vendor_completions.d/shunt.fish",
    "man/man1/shunt.1",
    "man/man1/shunt-service-install.1",
    "man/man5/shunt.toml.5",
    "shunt/shunt.schema.json",
)


def run(*command, code=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + (done.stderr if code else "")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the working tree, so that changes not yet committed are tested too."""
    copy = tmp_path_factory.mktemp("source")
    ignored = shutil.ignore_patterns(".?*", "__pycache__", "dist")
    shutil.copytree(ROOT, copy, ignore=ignored, dirs_exist_ok=True)
    shutil.copy(ROOT / ".gitignore", copy)
    for name in JUNK:
        (copy / name).parent.mkdir(exist_ok=True)
        (copy / name).touch()
    return copy


@pytest.fixture(scope="module")
def built(source, tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("built")
    build = (sys.executable, "-m", "build", "--outdir", folder, source)
    # uv is much quicker, but may be missing or unable to reach the index that pip uses.
    if subprocess.run([*build, "--installer", "uv"], capture_output=True, timeout=900).returncode:
        run(*build)
    return folder


@pytest.fixture
def wheel(built):
    return next(built.glob("*.whl"))


@pytest.fixture(scope="module")
def git_url(source):
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "-m", "Everything")
    return f"git+{source.as_uri()}"


def with_pip(package, folder):
    """Returns the program and its environment."""
    prefix = folder / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", prefix)
    python = prefix / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", package)
    return prefix / "bin" / "shunt", prefix


def with_pipx(package, folder):
    # Not in the dev extra, where its needs would raise the versions that test-lowest tries.
    pipx = cache.installed(
        f"pipx-{PIPX_VERSION}-{sys.implementation.cache_tag}",
        lambda cached: with_pip(f"pipx=={PIPX_VERSION}", cached),
    )
    # A home of its own, since pipx also links man pages and the like there.
    places = {"HOME": folder, "PIPX_HOME": folder / "pipx", "PIPX_BIN_DIR": folder / "bin"}
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PIPX_", "XDG_"))}
    run(pipx / "venv" / "bin" / "pipx", "install", package, env=inherited | places)
    assert (folder / ".local/share/man/man1/shunt.1").exists()
    return folder / "bin" / "shunt", folder / "pipx" / "venvs" / "shunt-router"


def routed_turn(url):
    turn = {
        "model": "claude-auto",
        "max_tokens": 999,
        "messages": [{"role": "user", "content": "Hi"}],
    }
    connection = HTTPConnection(url.removeprefix("http://"), timeout=60)
    headers = HEADERS | {"content-type": "application/json"}
    connection.request("POST", "/v1/messages", json.dumps(turn), headers)
    response = Response.read(connection.getresponse())
    connection.close()
    return response


@pytest.mark.real
@pytest.mark.parametrize("install", [with_pip, with_pipx])
@pytest.mark.parametrize("origin", ["wheel", "git_url"])
def test_an_installed_shunt_does_its_job(
    install, origin, request, anthropic, tmp_path, monkeypatch
):
    package = request.getfixturevalue(origin)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    shunt, prefix = install(package, tmp_path)
    assert [name for name in SHARED if not (prefix / "share" / name).is_file()] == []

    run(shunt, "start", "--bind", "127.0.0.1:0")
    try:
        response = routed_turn(json.loads(run(shunt, "status", "--json"))["url"])
        browser = build_opener(HTTPCookieProcessor(), ProxyHandler({}))
        with browser.open(run(shunt, "ui", "--no-open").strip()) as dashboard:
            assert b"<h1" in dashboard.read()
    finally:
        run(shunt, "stop")
    run(shunt, "status", code=3)
    assert (response.status, response.text) == (200, "ok")
    assert response.route == (anthropic.requests[0].model, "steady")
    assert "sonnet" in anthropic.requests[0].model

    run(shunt, "report", "--out", "report.html")
    assert anthropic.requests[0].model in (tmp_path / "report.html").read_text()
    run(shunt, "init", "--preset", "ollama", "--config", "local.toml")
    assert "claude-auto" in run(shunt, "check", "local.toml")
    replayed = json.loads(run(shunt, "replay", "--json", ROOT / "examples" / "session.json"))
    assert replayed["summary"]["flips"] > 0
    assert "extra" in run(shunt, "check", ROOT / "examples" / "cluster.toml", code=1)


def test_the_wheel_has_the_whole_package_and_the_shared_files(source, wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    package = {str(f.relative_to(source)) for f in source.glob("shunt/**/*") if f.is_file()}
    assert {name for name in names if name.startswith("shunt/")} == package - set(JUNK)
    assert set(SHARED) <= {name.partition(".data/data/share/")[2] for name in names}


def test_the_sdist_has_the_sources_and_no_junk(built):
    with tarfile.open(next(built.glob("*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"LICENSE", "Makefile", "tools/generate/files.py", "tests/conftest.py"} <= names
    assert names.isdisjoint(JUNK)
