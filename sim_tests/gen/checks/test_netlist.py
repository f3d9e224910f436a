"""`verify --netlist`."""

import pytest

import convstream

LAYER = {"channels": 2, "height": 2, "width": 20, "ksize": 2, "filters": 2, "simd": 2, "pe": 1}
# Generic products that meet in an adder are what `synth_ice40 -dsp` gets wrong, unless it is kept from that.
CASES = [("ice40", "ice40"), ("xilinx", "xilinx"), ("generic", "ice40"), ("generic", "xilinx"), ("ecp5", "ecp5")]
CASES += [("gowin", "gowin")]


@pytest.mark.parametrize(
    ("target", "family"),
    [pytest.param(*case, marks=pytest.mark.ci if n < 3 else pytest.mark.slow) for n, case in enumerate(CASES)],
)
def test_a_layer_after_synthesis(need, target, family):
    need("iverilog")
    design = convstream.conv(**LAYER, target=target)
    result = convstream.verify(design, netlist=True, family=family, frames=4, simulator="icarus")
    assert result.cycles_per_frame == 152 and f"the {family} netlist of" in str(result)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["ecp5", "ice40", "xilinx", "gowin"])
@pytest.mark.parametrize(
    "options", [{"algorithm": "distributed"}, {"simd": 4, "pe": 4, "array_multipliers": 3}], ids=["planes", "mixed"]
)
def test_products_in_logic_after_synthesis(need, target, options):
    need("iverilog")
    design = convstream.conv(channels=2, height=2, width=3, ksize=2, filters=4, **options, target=target)
    result = convstream.verify(design, netlist=True, frames=4, simulator="icarus")
    assert result.cycles_per_frame == design.cycles_per_frame


@pytest.mark.slow
@pytest.mark.parametrize("simulator", ["verilator", "cxxrtl"])
@pytest.mark.parametrize("target", ["ice40", "xilinx"])
def test_compiled_simulators_run_netlists(need, target, simulator):
    need("verilator")
    assert convstream.verify(convstream.conv(**LAYER, target=target), netlist=True, simulator=simulator).netlist


@pytest.mark.ci
def test_it_sees_a_fault_that_only_synthesis_has(need, tmp_path):
    need("iverilog")
    convstream.window(channels=1, height=2, width=4, ksize=2, output=tmp_path)
    path, write = tmp_path / "window.v", "words[w_addr] <= w_data;"
    path.write_text(
        path.read_text().replace(write, f"\n`ifdef SYNTHESIS\n{write[:-1]} ^ 8'd1;\n`else\n{write}\n`endif")
    )
    assert convstream.verify(tmp_path, simulator="icarus").netlist is None
    with pytest.raises(convstream.ConvstreamError, match="mismatch in frame 0"):
        convstream.verify(tmp_path, netlist=True, simulator="icarus")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"family": "ice40"}, "ask for netlist too"),
        ({"netlist": True, "simulator": "amaranth"}, "cannot run a netlist"),
        ({"netlist": True, "family": "xilinx", "simulator": "icarus"}, "generated for ice40"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(convstream.ConvstreamError, match=cause):
        convstream.verify(convstream.address(channels=1, height=1, width=2, ksize=1, target="ice40"), **options)
