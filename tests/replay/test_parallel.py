import multiprocessing
import os
import signal
import subprocess

import psutil
import pytest

from benchmarks import replay_speed
from shunt.replay import parallel
from shunt.replay.transcripts import Transcripts
from tests.replay.logs import ClaudeLog
from tests.replay.test_embedding import CLUSTER
from tests.support.cli import PROGRAM, shunt
from tests.support.daemon import eventually

needs_cores = pytest.mark.skipif(parallel.usable_cores() < 2, reason="needs two cores")


@pytest.fixture
def folder(tmp_path):
    """Among its logs are a resumed session, a damaged line and a file with no conversation."""
    logs = [ClaudeLog(f"s{n}").user().calls("Read Bash! Bash! Edit " * (5 - n)) for n in range(4)]
    for log in logs:
        log.save(tmp_path / "logs" / f"{log.name}.jsonl")
    logs[0].user().calls("Edit").save(tmp_path / "logs" / "s2-resumed.jsonl")
    with (tmp_path / "logs" / "s1.jsonl").open("a") as file:
        file.write("{damaged\n")
    (tmp_path / "logs" / "s1.txt").write_text("Notes.")
    return tmp_path / "logs"


@pytest.fixture
def use_workers(monkeypatch):
    """From its call on, any input is enough for two workers."""

    def use(method="fork"):
        monkeypatch.setattr(parallel, "_BYTES_PER_WORKER", {method: 1})
        monkeypatch.setattr(parallel, "_start_method", lambda: method)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)

    return use


def process_of(path, events):
    list(events)
    return os.getpid()


def killed_in_a_worker(path, events):
    if multiprocessing.parent_process():
        os._exit(1)
    return process_of(path, events)


def read_here(paths, handler=process_of, cores=2):
    """The names of the logs that this process read itself."""
    transcripts = Transcripts(paths, lambda _: None)
    with parallel.parallel_reader(transcripts, lambda _: handler, cores) as read:
        return [each.path.stem for each in transcripts.sources if read(each) == [os.getpid()]]


def test_workers_read_all_but_a_log_that_repeats_another(folder, use_workers):
    use_workers()
    assert read_here([folder]) == ["s2-resumed"]
    assert not multiprocessing.active_children()


def test_no_worker_starts_for_a_small_input_one_log_or_one_core(folder, use_workers):
    assert len(read_here([folder])) == 5
    use_workers()
    assert read_here([folder / "s0.jsonl"]) == ["s0"]
    assert len(read_here([folder], cores=1)) == 5


def test_the_logs_of_a_killed_worker_are_still_read(folder, use_workers):
    use_workers()
    assert len(read_here([folder], killed_in_a_worker)) == 5


@pytest.mark.parametrize(
    ("method", "command"),
    [
        ("fork", "replay"),
        ("fork", "replay --explain"),
        ("fork", "tune --json"),
        ("spawn", "replay --json"),
        pytest.param("spawn", "tune", marks=pytest.mark.real),
    ],
)
def test_the_output_is_that_of_one_core(folder, use_workers, method, command):
    piped = (folder / "s3.jsonl").read_bytes()
    alone = shunt(*command.split(), "-", folder, stdin=piped)
    assert alone.code == 0
    assert "s1.jsonl: line 34 is skipped" in alone.err
    use_workers(method)
    assert shunt(*command.split(), "-", folder, stdin=piped) == alone


def test_an_error_comes_where_it_does_on_one_core(folder, use_workers):
    files = [folder / name for name in ("s0.jsonl", "s1.txt", "s2.jsonl")]
    alone = shunt("replay", *files)
    assert (alone.code, "s1.txt" in alone.err) == (1, True)
    use_workers()
    assert shunt("replay", *files) == alone


@pytest.mark.parametrize(("router", "options"), [({}, ["--live-judges"]), (CLUSTER, [])])
def test_judges_and_embedders_stay_in_one_process(
    folder, configure, use_workers, monkeypatch, router, options
):
    configure(router)
    use_workers()
    monkeypatch.setattr(parallel, "ProcessPoolExecutor", lambda *_: pytest.fail("it has workers"))
    assert "Reading 1 of 6" in shunt("replay", folder, *options).err


@needs_cores
@pytest.mark.real
@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_worker_outlives_the_command(tmp_path, ending, code):
    (logs := tmp_path / "logs").mkdir()
    for number in range(4):
        replay_speed.write(logs / f"{number}.jsonl", 20)
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([PROGRAM, "replay", logs], start_new_session=True, **pipes) as replay:
        eventually(lambda: len(psutil.Process(replay.pid).children()) >= 2)
        # Ctrl-C reaches the whole group.
        (os.killpg if ending == signal.SIGINT else os.kill)(replay.pid, ending)
        # The pipe stays open while any worker lives.
        _, errors = replay.communicate(timeout=15)
    assert replay.returncode == code
    assert "Traceback" not in errors
