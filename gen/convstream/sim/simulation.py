"""Sending frames through a generated folder, on whichever simulator there is."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from convstream_hdl.errors import ConvstreamError, check_choice

from ..beats import from_beats, to_beats
from ..emit.handoff.driver import FAULTS
from ..emit.manifest import Folder
from ..files import PathLike, output_suffix, replacing
from ..options import Help
from .drivers import compiled, icarus, interpreted
from .job import Job, Progress, Trace, Traffic, patience

SIMULATORS: dict[str, Callable[[Folder, Job], Trace]] = {
    "verilator": partial(compiled.drive, "verilator"),
    "cxxrtl": partial(compiled.drive, "cxxrtl"),
    "icarus": icarus.drive,
    "amaranth": interpreted.drive,
}
Simulator = Annotated[str, f"auto, {', '.join(SIMULATORS)}."]
Waveform = Annotated[PathLike | None, Help("Write a waveform.", "FILE.vcd")]
MAX_ELEMENTS = 1 << 29
"""In the inputs or the outputs of one simulation, which are held in memory."""
MAX_SIDE_BYTES = 1 << 31


class HardwareError(ConvstreamError):
    """The simulated hardware did not do what its manifest and reference say."""


@dataclass(frozen=True)
class Simulation:
    frames: NDArray[np.int64]
    """The outputs, as a batch."""
    beats: NDArray[np.uint64]
    """The same, as `tdata`."""
    frame_ends: list[int]
    """The cycle of each frame's last beat, counted from the end of reset."""
    first_output: int
    """The cycle of the first beat."""
    simulator: str


def choose_simulator(name: str = "auto") -> str:
    """`auto` is Verilator where it is installed, CXXRTL where there is a C++ compiler, or else Amaranth's."""
    if (name := check_choice("simulator", name, ("auto", *SIMULATORS))) != "auto":
        return name
    if compiled.compiler() is None:
        return "amaranth"
    return "verilator" if shutil.which("verilator") else "cxxrtl"


def check_size(folder: Folder, frames: int) -> None:
    elements = frames * max(int(np.prod(each.shape)) for each in (folder.input, folder.output) if each)
    if elements > MAX_ELEMENTS:
        raise ConvstreamError(f"too much to simulate at once: {elements:,} values, the limit is {MAX_ELEMENTS:,}")


def simulate(
    folder: Folder,
    frames: NDArray[np.int64],
    *,
    side: dict[str, NDArray[np.int64]] | None = None,
    lengths: Sequence[int] | None = None,
    traffic: Traffic | None = None,
    simulator: str = "auto",
    waveform: PathLike | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """Stream a batch of checked frames back to back. Raises HardwareError if a stream rule is broken.

    `side` replaces the design's own data for side inputs. A design with no input only counts the frames.
    With `tuser`, `lengths` cuts or extends each frame to so many beats.
    """
    simulator, traffic = choose_simulator(simulator), traffic or Traffic()
    check_size(folder, len(frames))
    if waveform:
        output_suffix("the waveform", waveform, [".vcd"])
    batches = [frames] if folder.input else []
    if folder.side_inputs:
        side = folder.design.side_data(len(frames)) if side is None else side
        for name, framing in folder.side_inputs.items():
            if (size := len(side[name]) * framing.beats * framing.port_words * 8) > MAX_SIDE_BYTES:
                raise ConvstreamError(
                    f"too much to simulate at once: {size:,} bytes of {name}, the limit is {MAX_SIDE_BYTES:,}"
                )
            batches.append(side[name])
    inputs = [to_beats(batch, framing) for batch, framing in zip(batches, folder.input_ports.values(), strict=True)]
    starts, flagged = None, (0, 0)
    if folder.input and folder.tuser:
        whole = folder.input.beats
        lengths = [whole] * len(frames) if lengths is None else lengths
        places = [np.arange(length) for length in lengths]
        inputs[0] = np.concatenate([inputs[0][n * whole + place % whole] for n, place in enumerate(places)])
        starts = (np.concatenate(places) == 0).astype(np.uint8)
        flagged = sum(length < whole for length in lengths), sum(length > whole for length in lengths)
    pattern, period = traffic.pattern(), folder.cycles_per_frame
    with replacing(waveform) if waveform else nullcontext() as wave:
        job = Job(
            inputs=inputs,
            starts=starts,
            expected=len(frames) * folder.output.beats,
            pattern=pattern,
            reset_at=traffic.reset_at,
            patience=patience(period, pattern, folder.most_latency),
            linger=100 + min(2 * period // folder.output.beats, 10_000),
            waveform=wave and wave.absolute(),
            progress=progress,
        )
        trace = SIMULATORS[simulator](folder, job)
    _check_rules(folder, job, trace)
    if trace.flagged != flagged:
        raise HardwareError(f"(short, long) frames were flagged {trace.flagged} times, but {flagged} were sent")
    if progress:
        progress(job.expected, job.expected)
    beats, cycles = trace.records[:, :-1], trace.records[:, -1] >> 2
    ends = cycles[folder.output.beats - 1 :: folder.output.beats].tolist()
    return Simulation(from_beats(beats, folder.output), beats, ends, int(cycles[0]), simulator)


def _check_rules(folder: Folder, job: Job, trace: Trace) -> None:
    if trace.fault:
        raise HardwareError(f"{FAULTS[trace.fault]}, in cycle {trace.cycles - 1}")
    received, per_frame = len(trace.records), folder.output.beats
    if received > job.expected:
        raise HardwareError(f"the hardware gave more than the {job.expected} beats that its input makes")
    if received < job.expected:
        frame, beat = divmod(received, per_frame)
        raise HardwareError(f"the hardware hung in frame {frame}, after {beat} of its {per_frame} output beats")
    for port, beats, sent in zip(folder.input_ports, job.inputs, trace.sent, strict=True):
        if sent < len(beats):
            raise HardwareError(f"the hardware took only {sent} of {len(beats)} beats on {port}")
    place = np.arange(received) % per_frame
    for bit, name, expected in (1, "tlast", place == per_frame - 1), (2, "tuser", (place == 0) & folder.tuser):
        if len(wrong := np.flatnonzero((trace.records[:, -1] & bit != 0) != expected)):
            frame, beat = divmod(int(wrong[0]), per_frame)
            raise HardwareError(f"{name} is wrong in frame {frame}, at beat {beat} of {per_frame}")
