"""The window generator's parameters at their limits, and in each form that users write them."""

import pytest
from amaranth import signed, unsigned

import convstream
from convstream_hdl import ConvstreamError, Geometry, IntType, WindowPlan

IMAGE = {"height": 4, "width": 4, "ksize": 3}


@pytest.mark.parametrize(("element", "is_signed"), [("u10", False), (unsigned(10), False), (signed(10), True)])
def test_an_element_is_a_name_or_an_amaranth_shape(element, is_signed):
    plan = WindowPlan(geometry=Geometry(channels=1, **IMAGE), element=element)
    assert plan.output.type == IntType(10, is_signed)


def test_a_beat_too_wide_for_amaranth_is_refused():
    with pytest.raises(ConvstreamError, match="4,608 lanes of s16 make a beat of 73,728 bits, the limit is 65,000"):
        convstream.window(channels=512, **IMAGE, lanes=4608, input_type="s16")


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"lanes": 4062}, {"lanes": 4061, "in_lanes": 4051, "order": "chw"}])
def test_the_widest_beat_is_generated(tmp_path, options):
    convstream.window(channels=512, **IMAGE, input_type="s16", **options, output=tmp_path)
    assert f"[{options['lanes'] * 16 - 1}:0] m_axis_tdata" in (tmp_path / "window.v").read_text()


def test_a_barrel_shifter_has_one_multiplexer_for_each_level(tmp_path):
    """63 lanes from 64 take six levels, which shared expressions would turn into 63 multiplexers."""
    convstream.window(channels=64, height=1, width=1, ksize=1, lanes=63, in_lanes=64, output=tmp_path)
    assert (tmp_path / "window.v").read_text().count(" ? ") < 40
