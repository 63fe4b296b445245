"""The Dockerfile and compose.yaml, with their commands run outside a container."""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest

from tests.faults.kinds import ending
from tests.faults.test_machine import pausing_until
from tests.support.clients import npm_program
from tests.support.daemon import Client, Response, eventually
from tests.support.postgres import PASSWORD, programs
from tests.support.process import refuses
from tests.support.programs import conda_program
from tests.support.shared import ROOT
from tests.support.turns import HAIKU, turn

pytestmark = pytest.mark.real

SECRETS = {"POSTGRES_PASSWORD": PASSWORD, "TEAM_KEY": "key-of-the-team"}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def instructions(name):
    return re.findall(rf"(?m)^{name} (.*)$", (ROOT / "Dockerfile").read_text())


def compose(variables):
    program = conda_program("docker-compose", "docker-compose")
    options = ["--env-file", os.devnull, "-f", ROOT / "compose.yaml", "config", "--format", "json"]
    return subprocess.run([program, *options], env=variables, capture_output=True, text=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The folder that the build stage fills, from only the files that .dockerignore lets in."""
    context, prefix = (tmp_path_factory.mktemp(name) for name in ("context", "opt"))
    for name in re.findall(r"(?m)^!(.*)$", (ROOT / ".dockerignore").read_text()):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, context / name)
    install = instructions("RUN")[0].replace("/opt/shunt", str(prefix))
    run("sh", "-c", f'python() {{ python3 "$@"; }}; {install}', cwd=context)
    shutil.copy(context / instructions("COPY")[-1].split()[0], prefix / "config.toml")
    return prefix


class Container(Client):
    """The image's commands and variables, with folders and a port of the test's."""

    def __init__(self, image, state, config, variables):
        super().__init__(free_port())
        self._places = {
            "/opt/shunt": str(image),
            "/var/lib/shunt": str(state),
            "/etc/shunt/config.toml": str(config),
            "$PATH": os.environ["PATH"],
            "0.0.0.0": "127.0.0.1",
            "3001": str(self.port),
        }
        own = dict(self._here(line).split("=", 1) for line in instructions("ENV"))
        self.variables = os.environ | own | variables
        command = json.loads(*instructions("ENTRYPOINT")) + json.loads(*instructions("CMD"))
        self.process = subprocess.Popen(command, env=self.variables, cwd="/")

    def is_healthy(self):
        command = json.loads(self._here(*instructions("HEALTHCHECK")).partition(" CMD ")[2])
        return not subprocess.run(command, env=self.variables, capture_output=True).returncode

    def shunt(self, *arguments, **options):
        return run("shunt", *arguments, env=self.variables, **options)

    def close(self):
        self.process.kill()
        self.process.wait()

    def _here(self, text):
        pattern = "|".join(map(re.escape, self._places))
        return re.sub(pattern, lambda found: self._places[found[0]], text)


def test_the_dockerfile_is_valid_and_ends_as_another_user_than_root():
    linter = npm_program("dockerfile-utils", "0.16.3", "dockerfile-utils/bin/dockerfile-utils")
    assert run("node", linter, "lint", ROOT / "Dockerfile") == ""
    [user] = instructions("USER")
    assert int(user) > 0
    assert f"--uid {user} " in instructions("RUN")[-1]


def test_the_image_is_healthy_and_finishes_a_turn_on_sigterm(image, anthropic, tmp_path):
    anthropic.script = pausing_until(gate := threading.Event())
    with closing(Container(image, tmp_path, image / "config.toml", {})) as daemon:
        eventually(daemon.is_healthy, 120)
        with closing(daemon.open(turn(model=HAIKU, stream=True))) as connection:
            response = connection.getresponse()
            daemon.process.terminate()
            eventually(lambda: refuses(daemon.port))
            assert not daemon.is_healthy()
            gate.set()
            assert ending(Response.read(response)) == "whole"
        assert daemon.process.wait(60) == 0


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_for_a_secret(missing):
    result = compose({name: value for name, value in SECRETS.items() if name != missing})
    assert (result.returncode, missing in result.stderr) == (1, True)


def test_composes_daemons_share_the_database_and_match_nginx(
    image, postgres, postgres_url, anthropic, tmp_path
):
    result = compose(SECRETS)
    assert (result.returncode, result.stderr) == (0, "")
    project = json.loads(result.stdout)
    services = project["services"]
    daemons = [service for service in services.values() if "build" in service]
    files = {name: (ROOT / each["file"]).read_text() for name, each in project["configs"].items()}
    assert re.findall(r"server ([\d.]+):3001;", files["nginx"]) == [
        service["networks"]["proxy"]["ipv4_address"] for service in daemons
    ]
    assert [f"/etc/nginx/{name}" for name in re.findall(r"ssl_cert\w+ +(.*);", files["nginx"])] == [
        secret["target"] for secret in services["nginx"]["secrets"]
    ]
    assert [name for name, service in services.items() if "ports" in service] == ["nginx"]
    _, probe, *options = services["postgres"]["healthcheck"]["test"]
    run(programs() / probe, *options, "--port", str(postgres.port))

    preset = 'provider = "anthropic"'
    config = tmp_path / "config.toml"
    config.write_text(files["shunt"].replace(preset, f'{preset}\nbase_url = "{anthropic.url}"'))
    place = f"@127.0.0.1:{postgres.port}{urlsplit(postgres_url).path}"
    with ExitStack() as stack:
        started = []
        for service in daemons:
            given = service["environment"].items()
            variables = {name: value.replace("@postgres/shunt", place) for name, value in given}
            state = tmp_path / service["volumes"][0]["source"]
            started.append(stack.enter_context(closing(Container(image, state, config, variables))))
        first, second = started
        eventually(lambda: first.is_healthy() and second.is_healthy(), 120)
        token = {"x-shunt-token": first.shunt("token", "add", "ann").strip()}
        eventually(lambda: second.post(turn(), headers=token).status == 200)
        assert anthropic.requests[-1].credential == SECRETS["TEAM_KEY"]
        exported = eventually(lambda: first.shunt("export"))
        assert "Added 0 calls" in second.shunt("import", "/dev/stdin", input=exported)
