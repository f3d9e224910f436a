"""Sizes and kernels that are set at run time, through AXI4-Lite."""

import json
import subprocess
from pathlib import Path

import pytest

import convstream
from convstream import ConvstreamError
from convstream.checks.runtime import check_changes
from convstream.testing.cocotb import run_tests

SMALL = {"height": 8, "width": 12}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return convstream.filter("gaussian:3", **SMALL, runtime="size,kernel", output=tmp_path_factory.mktemp("f")).folder


def test_cocotbext_axi_changes_size_and_kernel_between_frames(need, folder, tmp_path, monkeypatch):
    need("iverilog")
    monkeypatch.setenv("FILTER_FOLDER", str(folder))
    run_tests(folder, Path(__file__).with_name("runtime_bench.py"), simulator="icarus", build=tmp_path)


def test_the_generated_values_hold_after_reset(quick, folder):
    assert convstream.verify(folder, simulator=quick).cycles_per_frame == 96


def test_the_c_header_agrees_with_the_manifest(need, folder, tmp_path):
    need("cc")
    registers = json.loads((folder / "manifest.json").read_text())["registers"]
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "filter.h"\nint main(void) {\n  int32_t words[64] = {0};\n'
        + "".join(f"  filter_write(words, FILTER_{each['name'].upper()}, -{n});\n" for n, each in enumerate(registers))
        + "".join(f'  printf("%d ", (int)filter_read(words, {each["offset"]}));\n' for each in registers)
        + '  printf("%d %u", FILTER_WIDTH_MAX, FILTER_STATUS_SIZE_REFUSED);\n}\n'
    )
    subprocess.run(["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-I", folder, "main.c"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, check=True).stdout
    assert list(map(int, printed.split())) == [*range(0, -len(registers), -1), 12, 1]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("window", {"channels": 1, "ksize": 3, "stride": 3, "pad": 1, "lanes": 3, "width": 13, "video": True}),
        ("conv", {"channels": 1, "filters": 2, "ksize": 2, "stride": 2, "simd": 2, "pad": 1, "pad_mode": "edge"}),
        ("filter", {"steps": ["gaussian:5", "sobel"], "windows": 2, "video": False, "tuser": True}),
        ("filter", {"steps": ["sobel", [[0.3, -0.4]]], "runtime": "kernel", "target": "xilinx"}),
        ("filter", {"steps": [[0.3, -0.4]], "runtime": "kernel", "input_type": "s5", "multipliers": 1}),
    ],
)
def test_every_kind_follows_its_registers(kind, options):
    check_changes(getattr(convstream, kind)(**SMALL | {"runtime": "size"} | options), seed=1)


@pytest.mark.ci
def test_the_chained_dsps_survive_synthesis(need):
    need("iverilog")
    design = convstream.filter([[0.3, -0.4, 0.7, 0.2, -0.1]], height=2, width=6, runtime="kernel", target="xilinx")
    convstream.verify(design, netlist=True, simulator="icarus")


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("window", {"runtime": "kernel"}, "runtime must be one of size, not 'kernel'"),
        ("filter", {"runtime": "size,shape"}, "runtime must be one of size, kernel"),
        ("filter", {"weight_type": "s8"}, "give runtime kernel too"),
        ("filter", {"runtime": "kernel", "weight_type": "s4"}, "give a wider weight_type"),
    ],
)
def test_bad_options_get_their_cause(kind, options, cause):
    with pytest.raises(ConvstreamError, match=cause):
        getattr(convstream, kind)(
            **SMALL, **options, **{"steps": "box:5"} if kind == "filter" else {"channels": 1, "ksize": 3}
        )


def test_a_budget_of_no_dsp_puts_no_limit_on_a_filters_luts():
    shape = {"height": 8, "width": 8, "channels": 3, "runtime": "kernel", "target": "ice40"}
    assert convstream.filter("gaussian:5", **shape, multipliers=0).multipliers == 0
