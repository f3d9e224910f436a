"""Weights that never change take a DSP only where they need one."""

import numpy as np
import pytest

import convstream
from convstream import ConvstreamError
from convstream_hdl import Geometry, LayerPlan

SOBEL_X = np.outer([1, 2, 1], [-1, 0, 1])
SOBEL = np.array([SOBEL_X, SOBEL_X.T])[:, None]
IMAGE = {"channels": 1, "height": 4, "width": 4, "ksize": 3, "pad": 1}


@pytest.mark.parametrize("folding", [{"windows": 1}, {"windows": 2}, {"multipliers": 1}, {"multipliers": 0}])
@pytest.mark.parametrize("target", ["generic", "ecp5"])
def test_sobel_takes_no_dsp_at_a_pixel_a_cycle(folding, target):
    design = convstream.conv(**IMAGE, weights=SOBEL, target=target, **folding)
    assert (design.multipliers, design.cycles_per_frame) == (0, 16 // folding.get("windows", 1))


@pytest.mark.parametrize(
    ("algorithm", "weights", "multipliers"),
    [
        ("direct", [[3, 0, -1, 4, -128], [6, 5, -2, 1, 7], [-3, 10, 0, 0, 7]], 4),
        ("direct", [[0, 0], [-1, -1]], 0),
        ("paired", [[3, 5, 0, 0, -2], [3, 5, 1, 9, 7]], 5),
    ],
)
def test_equal_products_are_made_once_and_trivial_ones_never(quick, algorithm, weights, multipliers):
    shaped = np.array(weights)[:, :, None, None]
    design = convstream.mac(weights=shaped, simd=shaped.shape[1], pe=len(shaped), algorithm=algorithm, patches=6)
    assert design.multipliers == multipliers
    assert convstream.verify(design, simulator=quick).cycles_per_frame == 6


def test_a_box_filter_takes_no_dsp_at_any_folding(quick):
    design = convstream.conv(**IMAGE, weights=np.ones((1, 1, 3, 3)), simd=3, pe=1)
    assert design.multipliers == 0
    convstream.verify(design, simulator=quick)


def test_with_no_dsp_the_requantizer_multiplies_in_logic(quick):
    design = convstream.conv(**IMAGE, weights=SOBEL, scale=[0.1234, 0.0567], output_type="s8", multipliers=0)
    assert (design.multipliers, convstream.verify(design, simulator=quick).cycles_per_frame) == (0, 16)


@pytest.mark.ci
@pytest.mark.parametrize("algorithm", ["auto", "direct", "paired"])
def test_synthesis_builds_the_dsps_that_the_plan_counts(algorithm):
    weights = np.concatenate([SOBEL, 3 * SOBEL[:1], 6 * SOBEL[:1]])
    design = convstream.conv(**IMAGE, weights=weights, windows=1, algorithm=algorithm)
    assert convstream.synth(design, route=False).dsps == design.multipliers


def test_a_bias_of_47_bits_works_under_winograd(quick):
    design = convstream.conv(**IMAGE, filters=2, bias=[2**47 - 1, -(2**47)], input_zero_point=9, algorithm="winograd")
    convstream.verify(design, simulator=quick)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"simd": 64, "pe": 64, "weight_type": "s16"}, "simd x pe is 4,096, the limit for weights this wide is 4,000"),
        ({"filters": 70_000, "algorithm": "winograd"}, "winograd needs at most 65,536 filters here, not 70,000"),
        ({"windows": 2, "simd": 2}, "windows needs simd 576, so it conflicts with simd 2"),
        ({"input_type": "u17"}, "input_type must have 2 to 16 bits"),
    ],
)
def test_a_plan_refuses_at_once_in_the_users_terms(options, message):
    with pytest.raises(ConvstreamError, match=message):
        LayerPlan(geometry=Geometry(channels=64, height=4, width=4, ksize=3), **{"filters": 64} | options)
