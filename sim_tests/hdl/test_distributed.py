"""Distributed arithmetic: constant weights, and a patch that comes one bit plane at a time."""

import numpy as np
import pytest

import convstream
from convstream import ConvstreamError
from convstream_hdl.mac.schemes.tables import Tables

LAYER = {"channels": 2, "height": 3, "width": 4, "ksize": 3, "pad": 1, "algorithm": "distributed"}


@pytest.mark.parametrize(("simd", "planes"), [(None, 8), (3, 4), (4, 4), (6, 3), (8, 2), (9, 1)])
def test_a_pixel_takes_a_cycle_for_each_plane(simd, planes):
    design = convstream.conv(**LAYER | {"channels": 4, "ksize": (1, 4), "pad": (0, 1, 0, 2)}, filters=3, simd=simd)
    assert (design.cycles_per_frame, design.multipliers) == (12 * planes, 0)
    assert design.from_stored(**design.stored_options).cycles_per_frame == design.cycles_per_frame


@pytest.mark.parametrize(
    ("target", "input_type", "pad_value"), [("ecp5", "u8", 90), pytest.param("xilinx", "s8", 0, marks=pytest.mark.ci)]
)
def test_the_ends_of_the_types_beside_any_pad_value(quick, target, input_type, pad_value):
    weights = np.broadcast_to(np.reshape([-128, 127, 0, 1], (4, 1, 1, 1)), (4, 2, 3, 3))
    options = {"input_type": input_type, "pad_value": pad_value, "bias": [-(2**20), 2**20, 5, 0], "target": target}
    design = convstream.conv(**LAYER, **options, weights=weights)
    assert type(design.plan.mac.scheme) is Tables
    assert convstream.verify(design, frames=4, simulator=quick).cycles_per_frame == 96


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pe": 2}, "needs pe 4"),
        ({"load_weights": True}, "needs weights that are built in"),
        ({"windows": 2}, "needs windows 1"),
        ({"runtime": "size"}, "needs a fixed image size"),
        ({"channels": 500}, "needs a patch of at most"),
        ({"pad_value": 256}, "pad_value"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(ConvstreamError, match=cause):
        convstream.conv(**LAYER | options, filters=4)


@pytest.mark.parametrize(("budget", "chosen"), [({"luts": 12_000}, True), ({}, False)])
def test_only_a_budget_of_luts_chooses_it(budget, chosen):
    design = convstream.conv(channels=16, height=32, width=32, ksize=3, pad=1, filters=16, multipliers=40, **budget)
    assert (design.facts()["algorithm"] == "distributed") == chosen


def test_a_narrow_input_keeps_coming_through_the_idle_steps(quick):
    shape = {"channels": 8, "height": 3, "width": 5, "ksize": 1, "pad": (2, 0, 2, 0)}
    design = convstream.conv(**shape, filters=1, algorithm="distributed", simd=4, in_lanes=1)
    assert design.plan.algorithm_plan._fifo_depth
    assert convstream.verify(design, frames=4, simulator=quick).cycles_per_frame == 120
