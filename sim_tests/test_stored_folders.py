"""Folders and a sweep's table that earlier releases made. Never generate them again."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import convstream

STORED = Path(__file__).with_name("stored")
IMAGE = np.arange(1, 10).reshape(3, 3)


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    """The known answer's layer with loaded weights, with tiles and tuser, and with two windows a cycle."""
    with tarfile.open(STORED / "format1_layers.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("stored"), filter="data")
    return folder


def test_a_stored_folder_still_runs_and_verifies(need):
    need("iverilog")
    result = convstream.run(STORED / "format1", IMAGE, simulator="icarus")
    assert result.output.ravel().tolist() == [20, 25, 35, 40]  # the known sums, plus 3, halved
    assert convstream.verify(STORED / "format1", simulator="icarus").cycles_per_frame == 16


@pytest.mark.parametrize("name", ["loaded", "tiled", "windows"])
def test_stored_layers_of_every_kind(layers, need, name):
    need("iverilog")
    folder = layers / name
    cycles = json.loads((folder / "manifest.json").read_text())["cycles_per_frame"]
    assert convstream.run(folder, IMAGE, simulator="icarus").output.ravel().tolist() == [37, 47, 67, 77]
    assert convstream.verify(folder, frames=4, simulator="icarus").cycles_per_frame == cycles
    assert convstream.explain(folder).facts["cycles_per_frame"] == cycles


def test_with_no_verilog_simulator_a_stored_folder_verifies_as_todays_design(layers):
    assert convstream.verify(layers / "windows", frames=4, simulator="amaranth").cycles_per_frame <= 4


def test_a_sweep_keeps_the_columns_of_a_stored_one(tmp_path):
    options = {"channels": 1, "height": 3, "width": 3, "ksize": 2, "filters": 2}
    convstream.sweep(**options, vary={"simd": [1, 2]}, output=tmp_path / "table.json")
    old, new = (json.loads(path.read_text()) for path in (STORED / "format1_sweep.json", tmp_path / "table.json"))
    assert (old.keys(), old["format"]) == (new.keys(), new["format"])
    assert all(before.keys() <= now.keys() for before, now in zip(old["records"], new["records"], strict=True))
