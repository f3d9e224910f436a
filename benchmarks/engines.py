"""The engine's rows: `python benchmarks/engines.py SHARED_FOLDER [--simulate] [--route] [ROW...]`.

Without options it only compiles, which takes seconds. `--simulate` sends a frame through the Verilog, and compares it
with the integer reference. `--route` adds the routed clock, and takes an hour or so for each width of the bus.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import convstream
from convstream.emit.manifest import Folder
from convstream.sim import simulate
from convstream.verifying import compare, stimulus

CORE = {"architecture": "engine", "target": "ecp5", "multipliers": 156, "luts": 70_000, "block_rams": 208}
YOLO, MOBILENET = "darknet-cfg/yolov3-tiny.cfg", "models/mobilenet_v2_quantized_1x3x224x224.tflite"
ROWS = {
    "yolov3-tiny": (YOLO, CORE | {"memory_bits": 64}),
    "resnet-18": (None, CORE | {"memory_bits": 64}),
    "mobilenet-v2": (MOBILENET, CORE | {"memory_bits": 64}),
    "yolov3-tiny-sdram": (YOLO, CORE | {"memory_bits": 16}),
    "mobilenet-v2-25f": (MOBILENET, {"architecture": "engine", "board": "ulx3s-25f"}),
    "mobilenet-v2-arty": (MOBILENET, {"architecture": "engine", "board": "arty-a7"}),
}
"""Each row's model in the shared folder, or None for ResNet-18, and its options. Darknet files get seeded weights."""


def resnet_18() -> str:
    """ResNet-18 for 224 x 224 pixels, as a Darknet file."""

    def conv(filters: int, size: int, stride: int, activation: str) -> str:
        settings = f"filters={filters}\nsize={size}\nstride={stride}\nactivation={activation}"
        return f"[convolutional]\nbatch_normalize=1\npad=1\n{settings}"

    sections = ["[net]\nwidth=224\nheight=224\nchannels=3", conv(64, 7, 2, "relu"), "[maxpool]\nsize=3\nstride=2"]
    for filters in 64, 128, 256, 512:
        for stride in 1 if filters == 64 else 2, 1:
            sections += [conv(filters, 3, stride, "relu"), conv(filters, 3, 1, "linear")]
            sections += ["[route]\nlayers=-3", conv(filters, 1, 2, "linear")] * (stride == 2)
            sections.append("[shortcut]\nfrom=-3\nactivation=relu")
    return "\n".join([*sections, "[avgpool]", "[connected]\noutput=1000\nactivation=linear\n"])


def measure(model: Path, options: dict, scratch: Path, simulated: bool, routed: bool) -> str:
    start = time.process_time()
    design = convstream.compile(model, **options)
    traffic, plan = sum(row["traffic_bytes"] for row in design.layers), design.plan
    cells = [f"{plan.simd} x {plan.filters}", plan.memory_bits, f"{traffic / 1e6:.1f} MB"]
    cells += [f"{time.process_time() - start:.0f} s", f"{design.cycles_per_frame:,}"]
    cycles = design.cycles_per_frame
    if simulated:
        folder, frames = Folder(design.write(scratch / "engine").folder), stimulus(design, 1, 0)
        compare(folder, result := simulate(folder, frames), design.references(frames))
        cells.append(f"{(cycles := result.frame_ends[0] + 1):,}")
    if routed:
        mhz = convstream.synth(design).mhz
        cells += [f"{mhz:.1f} MHz", f"{mhz * 1e6 / cycles:.1f} frames a second"]
    return " | ".join(map(str, cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--simulate", action="store_true")
    parser.add_argument("--route", action="store_true")
    arguments = parser.parse_intermixed_args()
    for row in arguments.rows or ROWS:
        name, options = ROWS[row]
        with TemporaryDirectory() as scratch:
            (own := Path(scratch, "resnet-18.cfg")).write_text(resnet_18())
            model = arguments.shared / name if name else own
            print(
                f"| `{row}` | {measure(model, options, Path(scratch), arguments.simulate, arguments.route)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
