"""Measure layers that multiply in logic or in narrow DSPs, and rewrite their table in docs/benchmarks.md."""

import argparse
import sys
from dataclasses import dataclass

import page
from figures import Figures
from ours import measure_ours
from rows import L1, L2, L3, Row

from convstream import ConvstreamError


@dataclass(frozen=True)
class Entry:
    """A layer and its goals. Only a layer with a goal for its clock is routed."""

    title: str
    row: Row
    most_luts_per_mac: float | None = None
    least_mhz: float | None = None
    least_macs_per_dsp: float | None = None


ENTRIES = {
    "adders": Entry("L2, a pixel a cycle", Row("conv", L2, (27, 16), options={"multipliers": 0}), 20),
    "distributed": Entry(
        "L1, 8 cycles a pixel", Row("conv", L1, (18, 16), options={"algorithm": "distributed"}), 42, least_mhz=170
    ),
    "logic": Entry("L3, 8 x 16", Row("conv", L3, (8, 16), options={"multipliers": 0}), 75),
    "gowin": Entry("L1, 8 x 8, on Gowin", Row("conv", L1, (8, 8), "gowin"), least_macs_per_dsp=3.5),
}
HEADINGS = ["Row", "Layer", "MACs a cycle", "LUTs", "Flip-flops", "Block RAMs", "DSPs", "MHz", "Goals"]


def cells(name: str, figures: Figures) -> list[str]:
    """One cell for each of HEADINGS."""
    entry = ENTRIES[name]
    macs, goals = entry.row.layer.macs / figures.cycles, []

    def goal(text: str, met: bool) -> None:
        goals.append(f"{text}: {'met' if met else '**missed**'}")

    if most := entry.most_luts_per_mac:
        goal(f"{figures.luts / macs:.1f} LUTs per MAC ≤ {most}", figures.luts / macs <= most)
    if least := entry.least_mhz:
        goal(f"MHz ≥ {least}", (figures.mhz or 0) >= least)
    if least := entry.least_macs_per_dsp:
        goal(f"{macs / figures.dsps:.2f} MACs per DSP ≥ {least}", macs / figures.dsps >= least)
    counts = round(macs), figures.luts, figures.flip_flops, figures.block_rams, figures.dsps
    clock = f"{figures.mhz:.1f}" if figures.mhz else "not routed"
    return [f"`{name}`", entry.title, *(f"{count:,}" for count in counts), clock, "<br>".join(goals)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ENTRIES), help=f"any of {', '.join(ENTRIES)}; by default all")
    names = parser.parse_args().rows
    if unknown := set(names) - set(ENTRIES):
        parser.error(f"no row is named {', '.join(unknown)}")
    for name in names:
        try:
            figures = measure_ours(ENTRIES[name].row, jobs=1, seeds=[1] if ENTRIES[name].least_mhz else [])
        except ConvstreamError as error:
            sys.exit(f"error: {error}")
        print(line := page.line(cells(name, figures)), flush=True)
        page.replace_row(page.PAGE, "arithmetic", HEADINGS, ENTRIES, line)


if __name__ == "__main__":
    main()
