"""The demo: edge filters over a photograph, through the emitted Verilog."""

from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image

from .designs.conv import ConvDesign
from .emit.manifest import Folder
from .files import PathLike, replacing
from .generating import conv
from .options import Help
from .pictures import load_pictures
from .sim.job import Progress
from .sim.simulation import Simulator, choose_simulator, simulate
from .verifying import compare

_SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
_LUMA = np.array([5, 9, 2])
WEIGHTS = np.stack([_SOBEL, -_SOBEL, _SOBEL.T, -_SOBEL.T])[:, None] * _LUMA[:, None, None]
"""Edges that face left, right, up and down, in 16 times the brightness of an RGB picture."""


def edge_layer(height: int, width: int, *, target: str = "generic", output: PathLike | None = None) -> ConvDesign:
    """The demo's layer: RGB in, four edge strengths out, from paired products."""
    return conv(
        channels=3,
        height=height,
        width=width,
        ksize=3,
        pad=1,
        weights=WEIGHTS,
        simd=2,
        pe=4,
        shift=5,
        relu=True,
        output_type="u8",
        name="edges",
        target=target,
        output=output,
    )


@dataclass(frozen=True)
class Demo:
    design: ConvDesign
    picture: Path
    values: int
    cycles: int
    simulator: str

    def __str__(self) -> str:
        plan = self.design.plan
        return (
            f"Generated {self.design.folder}: {plan.mac.macs} MACs a cycle from {plan.multipliers} multipliers "
            f"({plan.mac.chosen_algorithm} products)\n"
            f"Simulated {self.cycles:,} cycles with {self.simulator}; a frame every {plan.cycles_per_frame:,}\n"
            f"All {self.values:,} values match NumPy\n"
            f"Saved {self.picture}"
        )


def demo(
    picture: Annotated[PathLike | None, Help("Your own photograph.", "[PICTURE]")] = None,
    *,
    output: Annotated[PathLike, Help("The folder to generate.", "DIR")] = "build/demo",
    target: Annotated[str, "The FPGA family."] = "generic",
    simulator: Simulator = "auto",
    progress: Progress | None = None,
) -> Demo:
    """Generate an edge detector in `output`, run `picture` through it, check it, and save `edges.png` there.

    The picture is scaled down to suit the simulator. The default is a portrait that Matplotlib ships.
    """
    simulator = choose_simulator(simulator)
    path = picture or str(distribution("matplotlib").locate_file("matplotlib/mpl-data/sample_data/grace_hopper.jpg"))
    stored = load_pictures(path, 3)[0].pixels
    photo = Image.fromarray((stored >> 8 if stored.dtype.itemsize == 2 else stored).astype(np.uint8))
    photo.thumbnail((480, 480) if simulator in ("verilator", "cxxrtl") else (64, 64))
    frames = np.asarray(photo, np.int64)[None]

    design = edge_layer(photo.height, photo.width, target=target, output=output)
    folder = Folder(output)
    result = simulate(folder, frames, simulator=simulator, progress=progress)
    compare(folder, result, design.reference(frames))
    saved = Path(output, "edges.png")
    with replacing(saved) as scratch:
        Image.fromarray(result.frames[0].sum(axis=-1).clip(0, 255).astype(np.uint8)).save(scratch)
    return Demo(design, saved, result.frames.size, result.frame_ends[0] + 1, simulator)
