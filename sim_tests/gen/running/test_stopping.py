"""Each test signals a command that it started, once that command's simulator is at work."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

import convstream

LONG = {"channels": 8, "height": 128, "width": 128, "ksize": 3, "filters": 8, "simd": 1, "pe": 1}
"""Ten million cycles a frame, which Icarus would take hours over."""


def stop_when_simulating(arguments, folder):
    """Returns the exit status, the processes that outlived the command, and its temporary files."""
    (scratch := folder / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch), "CONVSTREAM_CACHE": str(folder / "cache")}
    command = [sys.executable, "-m", "convstream", *arguments, "--simulator", "icarus"]
    with psutil.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        simulating = False
        while not simulating:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.1)
            with suppress(psutil.Error):
                children = process.children(recursive=True)
                simulating = any(child.name() == "vvp" for child in children)
        process.terminate()
        assert not process.stderr.read()  # this ends when all who share the pipe have
    psutil.wait_procs(children, timeout=0)
    left = []
    for child in children:
        with suppress(psutil.Error):
            if child.name() == "vvp" and child.status() != psutil.STATUS_ZOMBIE:
                left.append(child)
                child.kill()
    return process.wait(), left, list(scratch.iterdir())


def test_a_stopped_run_leaves_nothing(tmp_path, need):
    need("iverilog")
    convstream.conv(**LONG, output=tmp_path / "layer")
    np.save(tmp_path / "x.npy", np.zeros((128, 128, 8), np.uint8))
    assert stop_when_simulating(["run", "layer", "x.npy", "-o", "out/y.npy"], tmp_path) == (143, [], [])
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.ci
def test_a_stopped_sweep_leaves_nothing(tmp_path, need):
    need("iverilog")
    options = [f"--{name}={value}" for name, value in LONG.items()]
    arguments = ["sweep", *options, "--vary", "pad=0,1,2", "--depth", "simulate", "--jobs", "2"]
    assert stop_when_simulating(arguments, tmp_path) == (143, [], [])
