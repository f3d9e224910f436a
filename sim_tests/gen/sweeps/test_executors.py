import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from convstream import ConvstreamError, sweep
from convstream.sweeps.executors import local_processes

TINY = {"channels": 2, "height": 4, "width": 4, "ksize": 2, "filters": 2}


def test_a_process_that_dies_takes_no_other_task_with_it():
    with local_processes(1) as executor:
        dying, next_one = executor.submit(os._exit, 1), executor.submit(abs, -3)
        with pytest.raises(ConvstreamError, match="its process died"):
            dying.result()
        assert next_one.result() == 3


def test_simulation_in_local_processes(need):
    need("iverilog")
    rows = sweep(**TINY, pe=1, vary={"simd": [0, 2]}, depth="simulate", simulator="icarus", jobs=1).records
    assert [(row["status"], row["cycles_per_frame"]) for row in rows] == [("invalid", None), ("ok", 9 * 4 * 2)]
    assert rows[1]["latency"] > 72


@pytest.mark.ci
def test_a_killed_script_loses_nothing(tmp_path):
    """The script has no `if __name__` guard, as most users' have none."""
    (tmp_path / "script.py").write_text(
        "import os, signal, convstream\n"
        "def kill(done, total):\n"
        "    if done: os.killpg(0, signal.SIGKILL)\n"
        f"convstream.sweep(**{TINY}, vary=dict(simd=range(1, 41), pe=range(1, 26)), jobs=2, progress=kill)\n"
    )
    assert subprocess.run([sys.executable, "script.py"], cwd=tmp_path, start_new_session=True).returncode == -9
    result = sweep(**TINY, vary={"simd": range(1, 41), "pe": range(1, 26)})
    assert result.cached == 250 and {row["status"] for row in result} == {"ok"}


@pytest.mark.ci
def test_dask_workers_need_no_files_and_may_die(tmp_path, monkeypatch, need):
    """A real cluster on loopback. Its workers start in another folder, where the weights' path means nothing."""
    from distributed import Client, LocalCluster

    need("iverilog")
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path / "dask")}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster) as client:
        monkeypatch.chdir(tmp_path)
        np.save("w.npy", np.arange(16).reshape(2, 2, 2, 2))
        assert not any(client.run(os.path.exists, "w.npy").values())
        processes, killed = client.run(os.getpid), []

        def kill_a_busy_worker(done, total):
            if done and not killed:
                killed.append(next(worker for worker, tasks in client.processing().items() if tasks))
                os.kill(processes[killed[0]], signal.SIGKILL)

        options = {"weights": "w.npy", "pe": 2, "vary": {"simd": [1, 2, 4, 8]}, "simulator": "icarus"}
        result = sweep(
            **TINY, **options, depth="simulate", scheduler=cluster.scheduler_address, progress=kill_a_busy_worker
        )
        assert killed[0] not in client.scheduler_info()["workers"]
    assert [(row["status"], row["cycles_per_frame"]) for row in result][:2] == [("ok", 72), ("ok", 36)]
    assert all(row["latency"] for row in result)


def test_an_address_that_makes_no_sense():
    with pytest.raises(ConvstreamError, match="cannot reach a Dask scheduler at nonsense://"):
        sweep(**TINY, scheduler="nonsense://127.0.0.1:1")


@pytest.mark.ci
def test_a_scheduler_with_no_workers_is_waited_for_aloud(tmp_path):
    from distributed import LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path / "dask")}
    with LocalCluster(n_workers=0, threads_per_worker=1, **settings) as cluster:
        address, options = cluster.scheduler_address, [f"--{name}={value}" for name, value in TINY.items()]
        command = [sys.executable, "-m", "convstream", "sweep", *options, "--scheduler", address]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            said = process.stderr.readline()
            cluster.scale(1)
            assert process.wait() == 0
    assert said.startswith("Waiting for a worker") and f"dask worker {address}" in said
