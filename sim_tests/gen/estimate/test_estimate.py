import pytest

import convstream
from convstream import ConvstreamError
from convstream.estimate import estimate
from convstream.estimate.model import coefficients
from convstream_boards.families import VENDOR_FAMILIES
from convstream_hdl.cost import Logic
from convstream_hdl.streams import FifoPlan

LAYER = {"channels": 6, "height": 20, "width": 100, "ksize": 3, "pad": 1, "filters": 12, "simd": 6, "pe": 2}


@pytest.mark.parametrize(
    ("family", "width", "depth", "blocks"),
    [
        ("ice40", 16, 256, 1),
        ("ice40", 8, 2048, 4),
        ("ice40", 24, 256, 2),
        ("ecp5", 8, 16, 0),
        ("ecp5", 36, 512, 1),
        ("ecp5", 64, 1024, 4),
        ("gowin", 9, 4096, 2),
        ("xilinx", 8, 32, 0),
        ("xilinx", 36, 1024, 2),
    ],
)
def test_block_rams_of_memories_that_fill_them(family, width, depth, blocks):
    assert estimate(FifoPlan(width, depth), family).block_rams == blocks


def test_every_family_has_coefficients_for_known_terms():
    assert set(coefficients()) == set(VENDOR_FAMILIES)
    assert all(set(prices) <= set(Logic) for family in coefficients().values() for prices in family.values())
    with pytest.raises(ConvstreamError, match="family must be one of"):
        estimate(convstream.conv(**LAYER).plan, "cyclone")


@pytest.mark.parametrize(
    ("family", "target"),
    [
        pytest.param("ice40", "ice40", marks=pytest.mark.ci),
        pytest.param("ecp5", "ecp5", marks=pytest.mark.ci),
        pytest.param("gowin", "generic", marks=pytest.mark.slow),
        pytest.param("xilinx", "xilinx", marks=pytest.mark.slow),
    ],
)
def test_the_estimate_still_matches_synthesis(family, target):
    """If the hardware has changed, bring its plan's `parts` into line and run benchmarks/estimates.py."""
    design = convstream.conv(**LAYER, shift=9, relu=True, output_type="u8", target=target)
    size, report = estimate(design.plan, family), convstream.synth(design, family=family, route=False)
    assert size.dsps == report.dsps and abs(size.block_rams - report.block_rams) <= 1
    assert size.luts == pytest.approx(report.luts, rel=0.2)
    assert size.flip_flops == pytest.approx(report.flip_flops, rel=0.2)
