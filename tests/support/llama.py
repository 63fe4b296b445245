"""A real local model for tests marked `real`: llama.cpp's server with SmolLM2-135M-Instruct."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from tests.support import cache
from tests.support.programs import conda_program

MODEL = "smollm2"  # the id that the server reports; it accepts any
_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
_GGUF_PACKAGE = "gguf==0.19.0"


def _model_file() -> Path:
    def convert(folder: Path) -> None:
        from huggingface_hub import hf_hub_download

        for file in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
            source = Path(hf_hub_download(_REPOSITORY, file)).parent
        with tempfile.TemporaryDirectory(dir=folder) as venv:
            python = Path(venv, "bin", "python")
            cache.run(sys.executable, "-m", "venv", venv)
            cache.run(python, "-m", "pip", "install", _GGUF_PACKAGE)
            script = Path(__file__).with_name("to_gguf.py")
            cache.run(python, "-P", script, source, folder / "model.gguf")

    return cache.installed(MODEL, convert) / "model.gguf"


def _is_ready(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    with suppress(OSError):
        connection.request("GET", "/health")
        with connection.getresponse() as response:
            connection.close()
            return response.status == 200
    return False


@contextmanager
def llama_server(*options: str) -> Iterator[str]:
    """Run the server and give its URL, without `/v1`. The model's window is 8192 tokens."""
    command = [
        conda_program("llama-server", "llama.cpp=*=cpu*"),
        "--model",
        _model_file(),
        "--alias",
        MODEL,
        "--jinja",
        *options,
    ]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "8192", "--parallel", "1"]
    # More threads wait for each other by spinning, which is far slower on a busy machine.
    command += ["--threads", "1"]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while not _is_ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"llama-server did not start:\n{log.read()}")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()
