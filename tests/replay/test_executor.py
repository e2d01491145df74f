import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import replaying
from langquant.errors import LangQuantError
from langquant.models.base import Endpoints
from langquant.tokens import Counter
from langquant_replay.running.executor import Executor
from replaying import STALLING, session_in, stalled, states, wait_until
from support import run

HOSTS = [Endpoints(ollama_url="one"), Endpoints(ollama_url="two")]


def test_processes_keep_order_hosts_counters_and_errors():
    seen = {0: [], 1: []}

    def then(index, result):
        seen[index].append(result)
        return result[0] - 1 or None

    with Executor(HOSTS) as executor:
        executor.run(replaying.where, [3, 2], then)
        assert [[(task, host) for task, _, host in chain] for chain in seen.values()] == [
            [(3, "one"), (2, "one"), (1, "one")],
            [(2, "two"), (1, "two")],
        ]
        assert os.getpid() not in {pid for chain in seen.values() for _, pid, _ in chain}
        # No cache has this counter, so it can only have come from the caller.
        executor.counters["letters"] = Counter("letters", len)
        assert executor.map(replaying.count, [("letters", "x" * n) for n in range(9)]) == list(range(9))
        with pytest.raises(LangQuantError, match=r"It cannot be done\. Try less\."):
            executor.map(replaying.refuse, [1])
        with pytest.raises(LangQuantError, match="workers were lost"):
            executor.map(replaying.die, [1])


def test_one_job_runs_in_the_caller():
    with Executor(HOSTS[:1]) as executor:
        assert executor.map(replaying.where, [1]) == [(1, os.getpid(), "one")]


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler's address, and its two worker processes by id."""
    distributed = pytest.importorskip("distributed")
    env = os.environ | {"STALL_FILE": str(tmp_path / "stalled"), "DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    with ExitStack() as stack:
        options = {"host": "127.0.0.1", "n_workers": 0, "dashboard_address": None}
        local = distributed.LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"})
        stack.enter_context(local)
        flags = ["--no-nanny", "--no-dashboard", "--nthreads=1", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, *flags]
        workers = [stack.enter_context(subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL)) for _ in range(2)]
        for worker in workers:
            stack.callback(worker.kill)
        wait_until(lambda: len(local.scheduler.workers) == 2)
        yield local.scheduler_address, {worker.pid: worker for worker in workers}


def test_a_cluster_that_loses_a_worker_equals_a_serial_run(cli, store, tmp_path, cluster):
    address, workers = cluster
    with session_in(store) as session:
        for number in range(8):
            session.observe("stall" if number == 5 else f"+Shelf {number} holds {number * 7} jars.", "Noted.")
    grid = ("replay", "--updater", STALLING, "--updater", "rules", "--budget", 70, "--budget", 500, "--json")
    grid += ("--state-model", tmp_path / "unused.gguf")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, *grid, "--branch", "far", "--scheduler", address)
        workers[stalled(tmp_path / "stalled")].kill()
        far = running.result().json["replays"]
    near = cli(*grid, "--branch", "near").json["replays"]
    assert [it["turns"] for it in far] == [8] * 4
    assert [states(store, it["branch"]) for it in far] == [states(store, it["branch"]) for it in near]
    assert cli("verify").code == 0


def test_a_scheduler_address_that_makes_no_sense_is_explained():
    pytest.importorskip("distributed")
    with Executor(scheduler="nonsense://") as executor, pytest.raises(LangQuantError, match="dask scheduler"):
        executor.map(replaying.where, [1])
