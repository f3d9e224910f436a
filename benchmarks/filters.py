"""Measure image filters, and rewrite their table in docs/filters.md.

Synthesis and routes are cached by the generated Verilog, so a row that has not changed takes a few seconds.
"""

import argparse
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import page

import convstream

PAGE = Path(__file__).resolve().parents[1] / "docs" / "filters.md"
HEADINGS = "Row", "Filter", "Chip", "LUTs", "Flip-flops", "Block RAMs", "DSPs", "MHz", "Frames a second", "Goal"
FULL_HD = {"height": 1080, "width": 1920, "target": "ecp5"}
CHIPS = {"ecp5": "ECP5", "ice40": "iCE40 UP5K", "xilinx": "7-series"}


@dataclass(frozen=True)
class Row:
    title: str
    steps: list[Any]
    options: dict[str, Any] = field(default_factory=dict)
    """Those that differ from FULL_HD and from the defaults."""
    most: dict[str, int] = field(default_factory=dict)
    least: dict[str, int] = field(default_factory=dict)
    """The goal: upper and lower bounds on the figures that `measure` names."""


def disc(radius: int) -> np.ndarray:
    """The mean over a disc of pixels, which is not separable."""
    rows, columns = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    inside = rows**2 + columns**2 <= radius**2 + 1
    return inside / inside.sum()


NO_DSP = {"DSPs": 0}
ROWS = {
    "binomial": Row("`gaussian:5`", ["gaussian:5"], {}, NO_DSP | {"LUTs": 600}, {"MHz": 200}),
    "binomial-10": Row("`gaussian:5`, `u10`", ["gaussian:5"], {"input_type": "u10"}, NO_DSP | {"LUTs": 700}),
    "sobel": Row("`sobel`", ["sobel"], {}, NO_DSP | {"LUTs": 450}),
    "sobel-ice40": Row(
        "`sobel`, 640 x 480", ["sobel"], {"height": 480, "width": 640, "target": "ice40"}, NO_DSP, {"frames": 60}
    ),
    "runtime": Row(
        "5 x 5, `--runtime size,kernel`",
        ["gaussian:5"],
        {"runtime": "size,kernel", "target": "xilinx"},
        {"LUTs": 1072, "DSPs": 25, "RAMs": 5},
    ),
    "uhd": Row(
        "`gaussian:5 sobel`, RGB, 3840 x 2160, `--windows 4`",
        ["gaussian:5", "sobel"],
        {"height": 2160, "width": 3840, "channels": 3, "windows": 4},
        NO_DSP,
        {"frames": 60},
    ),
    # Nothing is tuned to the rows below.
    "box": Row("`box:5`", ["box:5"]),
    "sigma": Row("`gaussian:9:2.0`", ["gaussian:9:2.0"]),
    "disc": Row("The mean of a disc, 7 x 7", [disc(3)]),
    "random": Row("Random real 5 x 5", [np.random.default_rng(0).normal(0.04, 0.1, (5, 5))]),
    "sharpen": Row("`sharpen`, RGB", ["sharpen"], {"channels": 3}),
    "runtime-ecp5": Row("3 x 3, `--runtime size,kernel`", ["gaussian:3"], {"runtime": "size,kernel"}),
}


def measure(name: str, seeds: list[int]) -> list[str]:
    row = ROWS[name]
    design = convstream.filter(row.steps, **FULL_HD | row.options)
    print(report := convstream.synth(design, seeds=seeds), flush=True)
    mhz = report.mhz or 0
    figures = {"LUTs": report.luts, "flip-flops": report.flip_flops, "RAMs": report.block_rams, "DSPs": report.dsps}
    cells = [f"`{name}`", row.title, CHIPS[design.family.name], *(f"{count:,}" for count in figures.values())]
    figures |= {"MHz": mhz, "frames": int(mhz * 1e6 / design.cycles_per_frame)}
    cells += [f"{mhz:.1f}", f"{figures['frames']:,}"] if mhz else ["not routed", ""]
    met = [figures[key] <= most for key, most in row.most.items()]
    met += [figures[key] >= least for key, least in row.least.items()]
    goal = ", ".join(f"{bound:,} {key}" for key, bound in (row.most | row.least).items())
    return [*cells, goal and f"{goal}: {'met' if all(met) else '**missed**'}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--seeds", type=int, default=1, help="route so many times, and take the median clock")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"no row is named {', '.join(unknown)}")
    for name in arguments.rows:
        try:
            print(line := page.line(measure(name, list(range(1, arguments.seeds + 1)))), flush=True)
        except convstream.ConvstreamError as error:
            sys.exit(f"error: {error}")
        page.replace_row(PAGE, "filters", HEADINGS, ROWS, line)


if __name__ == "__main__":
    main()
