"""What the embedding router's decision adds to a turn, and to the turns that pass meanwhile."""

import json
import statistics
import threading
from contextlib import closing

from benchmarks.rig import bodies, servers
from benchmarks.rig.client import Client, request
from shunt.config.extra import DEFAULT_EMBEDDER
from shunt.embedding.embedder import load

SENTENCE = "Why does the retry loop in fetch_user() drop the last error? "
ROUNDS = 300
ROUTER = """
[[models]]
id = "claude-near"
[models.router]
type = "cluster"
default_target = "claude-sonnet-4-6"
[models.router.examples]
claude-opus-4-8 = ["Design a job queue", "Find the cause of this deadlock"]
claude-haiku-4-5 = ["Rename this variable", "Fix the typo in the README"]
"""


def asking(model: str, length: int) -> bytes:
    prompt = (SENTENCE * (length // len(SENTENCE) + 1))[:length]
    messages = [{"role": "user", "content": prompt}]
    body = {"model": model, "max_tokens": 1000, "stream": True, "messages": messages}
    return request(json.dumps(body).encode())


def times(port: int, sent: bytes) -> list[float]:
    with closing(Client(port)) as client:
        return [client.time(sent, 1).first_byte_ms for _ in range(ROUNDS)]


def report(name: str, taken: list[float], usual: list[float]) -> None:
    base = statistics.median(usual)
    median, p99 = statistics.median(taken), statistics.quantiles(taken, n=100)[-1]
    print(f"{name:32} {median - base:9.1f} {p99 - base:7.1f}", flush=True)


def beside_embeddings(port: int, sent: bytes) -> list[float]:
    done, embedded = threading.Event(), asking("claude-near", 600)

    def embed() -> None:
        with closing(Client(port)) as client:
            while not done.is_set():
                client.time(embedded, 1)

    (embedding := threading.Thread(target=embed, daemon=True)).start()
    taken = times(port, sent)
    done.set()
    embedding.join()
    return taken


def main() -> None:
    from huggingface_hub.constants import HF_HUB_CACHE

    load(DEFAULT_EMBEDDER, download=True)
    with (
        servers.provider() as upstream,
        servers.shunt(upstream, ROUTER, HF_HUB_CACHE=HF_HUB_CACHE) as daemon,
    ):
        print(f"{'Added to the stage router, in ms':32} {'median':>9} {'p99':>7}")
        for length in (60, 600, 60_000, 6_000_000):
            usual = times(daemon.port, asking(bodies.MODEL, length))
            taken = times(daemon.port, asking("claude-near", length))
            report(f"{length:,} characters", taken, usual)
        other = asking(bodies.MODEL, 600)
        usual = times(daemon.port, other)
        report("Another turn meanwhile", beside_embeddings(daemon.port, other), usual)


if __name__ == "__main__":
    main()
