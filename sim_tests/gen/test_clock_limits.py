"""The limits that nextpnr does not check."""

import pytest

from convstream.synthesis import Sources, measure
from convstream.synthesis.timing import longest_path
from convstream_boards.families import FAMILIES
from convstream_boards.families.vendor import RegisteredDelays


def sdf(into_dsp, out_of_dsp):
    """A register, a LUT and a DSP in a ring, and a slow path from the register to itself."""

    def ps(delay):
        return f"(1:2:{delay}) (1:2:{delay})"

    wires = {"pll/O ff/CLK": 900, "pll/O dsp/CLK": 900, "ff/Q dsp/A": into_dsp, "dsp/P lut/I": out_of_dsp}
    wires |= {"lut/O ff/D": 100, "ff/Q ff/E": 50_000}
    setups = "".join(f"(SETUPHOLD (posedge {pin}) (posedge CLK) (1:2:300) (0:0:0))" for pin in "DE")
    return f"""(CELL (CELLTYPE "top") (INSTANCE ) {"".join(f"(INTERCONNECT {w} {ps(d)})" for w, d in wires.items())})
        (CELL (CELLTYPE "FF") (INSTANCE ff) (IOPATH CLK Q {ps(500)}) {setups})
        (CELL (CELLTYPE "LUT") (INSTANCE lut) (IOPATH I O {ps(700)}))
        (CELL (CELLTYPE "DSP") (INSTANCE dsp) (IOPATH CLK P {ps(100)}))"""


def test_paths_at_a_dsp_are_timed_with_its_real_delays():
    real = {"DSP": RegisteredDelays(clock_to_output=4, setup=1)}
    assert longest_path(sdf(200, 2000), real) == pytest.approx(4 + 2 + 0.7 + 0.1 + 0.3)
    assert longest_path(sdf(9000, 2000), real) == pytest.approx(0.5 + 9 + 1)
    assert longest_path(sdf(200, 2000), {"OTHER": RegisteredDelays(4, 1)}) == 0


def test_gowins_small_luts_become_lut4s_of_the_same_function():
    cell = {"type": "LUT2", "parameters": {"INIT": "0010"}, "connections": {"I0": [2], "I1": [3], "F": [4]}}
    assert FAMILIES["gowin"].for_router(cell) == cell | {"type": "LUT4", "parameters": {"INIT": "0010001000100010"}}


def measured(family, ports, body):
    verilog = f"module top(input clk, {ports}); {body} endmodule"
    return measure(Sources("top", {"top.v": verilog.encode()}), family=family)


@pytest.mark.ci
def test_an_ecp5_block_ram_sets_the_clock():
    body = """DP16KD #(.REGMODE_B("OUTREG")) ram (.CLKA(clk), .CLKB(clk), .ADB3(a), .DOB0(o));"""
    report = measured("ecp5", "input a, output o", body)
    assert report.routes[0].router_mhz > report.mhz == report.routes[0].mhz == 211.9
    assert "211.9 MHz, set by the block RAMs' shortest clock pulse" in str(report)


@pytest.mark.ci
@pytest.mark.parametrize("halves", [0, 1])
def test_an_ice40_dsp_sets_the_clock(halves):
    body = f"""wire [31:0] p; always @(posedge clk) o <= rst ? 0 : p;
        SB_MAC16 #(.A_REG(1), .B_REG(1), .MODE_8x8({halves}), .TOP_8x8_MULT_REG({halves}), .BOT_8x8_MULT_REG({halves}),
            .PIPELINE_16x16_MULT_REG2(1), .TOPOUTPUT_SELECT({3 - halves}), .BOTOUTPUT_SELECT({3 - halves}))
            dsp (.CLK(clk), .CE(1'b1), .A(a), .B(b), .O(p));"""
    report = measured("ice40", "input rst, input [15:0] a, b, output reg [31:0] o", body)
    if halves:
        assert "at a DSP" in report.limited_by and 50 < report.mhz < report.routes[0].router_mhz
    else:
        assert (report.mhz, report.limited_by) == (50, "the DSPs' 16 x 16 multipliers")
