"""Folders of format 1 for the blocks alone, the backward pass and Winograd's algorithm. Never generate them again.

Each has a 3 x 3 image. The kernel is 1, 2, 3, 4, or for Winograd 3 x 3 ones with a pad of 1.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import convstream

PATCHES = np.array([[1, 2, 4, 5], [2, 3, 5, 6], [4, 5, 7, 8], [5, 6, 8, 9]])
KNOWN = {
    "mac": (PATCHES[None], [37, 47, 67, 77]),
    "col2im": (PATCHES.reshape(2, 2, 4), [1, 4, 3, 8, 20, 12, 7, 16, 9]),
    "backward": (np.ones((2, 2, 1), int), [1, 3, 2, 4, 10, 6, 3, 7, 4]),
    "winograd": (np.arange(1, 10).reshape(3, 3), [12, 21, 16, 27, 45, 33, 24, 39, 28]),
}


@pytest.mark.parametrize("name", ["address", *KNOWN])
def test_a_stored_folder_runs_and_verifies(tmp_path, need, name):
    need("iverilog")
    with tarfile.open(Path(__file__).with_name("stored") / "format1_blocks.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert convstream.verify(tmp_path / name, frames=4, simulator="icarus").edited == ()
    if name in KNOWN:
        given, expected = KNOWN[name]
        assert convstream.run(tmp_path / name, given, simulator="icarus").output.ravel().tolist() == expected
