"""The `run` call, which sends a user's own data through simulated hardware or a board."""

import os
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Annotated, Any

from numpy.typing import ArrayLike, NDArray

from convstream_boards.shell.protocol import BAUD
from convstream_hdl import ConvstreamError

from ..deploy.host import TIMEOUT, run_on_board
from ..designs.options import WeightOrder
from ..emit.manifest import FolderSource, opened
from ..files import ArraySource, PathLike, check_apart, replacing
from ..models.host import Normalization
from ..options import Help, numbers, per_filter_help
from ..packing import ported_design
from ..pictures import is_picture
from ..sim.job import Progress
from ..sim.simulation import Simulator, Waveform, simulate
from ..stopping import stopping_cleanly
from .inputs import InputOptions, read_input
from .outputs import check_output, model_output, save_output


@dataclass(frozen=True)
class Run:
    """What the hardware gave."""

    output: NDArray[Any]
    """The output in the input's layout, and a batch if that was one. A compiled model's has the model's own shape."""
    frames: int
    """The number of frames that were sent."""
    cycles: int | None
    """The clock cycles from the end of reset to the last output beat, or None on a board."""
    simulator: str | None
    """The simulator's name, or None on a board."""
    channel_first: bool
    """Whether the channels come ahead of the height and width."""
    remark: str | None = None
    """A few words on what a compiled model's output holds."""

    def __str__(self) -> str:
        layout = "channels first" if self.channel_first else "channels last"
        how = f"in {self.cycles:,} cycles, simulated with {self.simulator}" if self.simulator else "through the board"
        return f"{self.frames} frame(s) {how}; the output is {self.output.shape}, {self.remark or layout}"


@stopping_cleanly()
def run(
    folder: FolderSource,
    input: Annotated[ArraySource, Help("An array file of a frame or a batch, or a picture.", "INPUT")],
    *,
    output: Annotated[PathLike | None, Help("An array file or a picture.", "FILE", required=True)] = None,
    layout: Annotated[str, "hwc or chw, for an input whose shape suits both."] = "auto",
    resize: Annotated[bool, "Scale a picture to the design's frame."] = False,
    values: Annotated[str, "For a compiled model: real or quantized. auto takes floats as real."] = "auto",
    mean: Annotated[ArrayLike | None, Help("Taken from a picture's brightness.", "N|N,N,..", parse=numbers)] = None,
    std: Annotated[ArrayLike | None, Help("Then divides it.", "N|N,N,..", parse=numbers)] = None,
    weights: Annotated[ArraySource | None, Help("Other weights, for a weight port.", "FILE")] = None,
    weight_order: WeightOrder = None,
    bias: Annotated[ArraySource | None, per_filter_help("Another bias, for a weight port.")] = None,
    simulator: Simulator = "auto",
    waveform: Waveform = None,
    port: Annotated[PathLike | None, Help("Run on the board at this serial port.", "DEVICE")] = None,
    baud: Annotated[int | None, Help("The rate that the board was built for.", default=str(BAUD))] = None,
    timeout: Annotated[float | None, Help("Seconds that the board may take to answer.", default=str(TIMEOUT))] = None,
    progress: Progress | None = None,
) -> Run:
    """Send an array, an array file or a picture through the hardware, and save the result to `output`.

    The input is one frame or a batch, channels last or first. A shape that suits both is taken as channels
    last unless `layout` is `chw`. `resize` scales a picture to the design's frame.

    `weights` and `bias` replace those that a layer with a weight port was generated with.

    A compiled model also takes its own input shape. For `real` values, as floats and pictures are by default, the
    host quantizes, dequantizes and applies any final softmax. For `quantized` ones, as integers are, the result is
    the core's integers. A picture's real values are (brightness - `mean`) / `std`.

    With `port`, the hardware is a board on that serial device, at `baud`, which may take `timeout` seconds to answer.
    """
    if port is not None and (waveform is not None or simulator != "auto"):
        raise ConvstreamError("port runs on a board, so it takes no simulator and no waveform")
    if port is None and (baud is not None or timeout is not None):
        raise ConvstreamError("baud and timeout are for a board: give port too")
    options = InputOptions(layout, resize, values, Normalization.given(mean, std))
    if options.layout != "auto" and output is not None and is_picture(input) and is_picture(output):
        raise ConvstreamError("layout has no use here: the input and the output are both pictures")
    with opened(folder) as stored:
        if stored.input is None:
            raise ConvstreamError(f"{stored.path} takes no input: check it with verify")
        ends = getattr(stored.design, "ends", None) if stored.manifest["kind"] == "network" else None
        given = read_input(input, stored.input, ends, options)
        frames, side = given.frames, None
        if weights is not None or bias is not None or weight_order is not None:
            side = ported_design(stored).side_data(len(frames), weights, bias, weight_order)
        if output is not None:
            check_output(output, stored.output, len(frames))
            check_apart(output, input, weights, bias, *stored.own_files)
        # The output's place is claimed first, so that a long simulation never ends in a file that cannot be written.
        with nullcontext() if output is None else replacing(output) as path:
            if port is None:
                result = simulate(stored, frames, side=side, simulator=simulator, waveform=waveform, progress=progress)
                outputs, cycles, used = result.frames, result.frame_ends[-1] + 1, result.simulator
            else:
                baud, timeout = BAUD if baud is None else baud, TIMEOUT if timeout is None else timeout
                outputs = run_on_board(stored, frames, os.fspath(port), baud=baud, timeout=timeout, progress=progress)
                cycles, used = None, None
            channel_first = options.layout == "chw" or given.layout.axes.endswith("chw")
            if ends:
                batch, remark = model_output(outputs, ends, given.is_real)
                array = batch if given.layout.is_batch else batch[0]
            else:
                array, remark = given.layout.like_input(outputs, channel_first), None
            if path is not None:
                save_output(path, array, outputs, stored.output)
    return Run(array, len(frames), cycles, used, channel_first, remark)
