"""Turning an array, an array file or a picture into the frames that a design's input stream carries."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convstream_hdl import ConvstreamError, Framing
from convstream_hdl.errors import check_choice

from ..files import ArraySource, PathLike, load_arrays
from ..layouts import LAYOUTS, Layout, find_layout
from ..models import host
from ..models.ends import End, Ends
from ..pictures import is_picture, load_sized


@dataclass(frozen=True)
class InputOptions:
    """How to read an input. `run` describes each option."""

    layout: str = "auto"
    resize: bool = False
    values: str = "auto"
    normalization: host.Normalization | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "layout", check_choice("layout", self.layout, LAYOUTS))
        object.__setattr__(self, "values", check_choice("values", self.values, host.VALUES))
        if self.normalization and self.values == "quantized":
            raise ConvstreamError("mean and std give real values, so values cannot be quantized")


@dataclass(frozen=True)
class Input:
    """A user's data, ready for the hardware."""

    frames: NDArray[np.int64]
    """The stream's integers, shaped (N, H, W, C)."""
    layout: Layout
    """The layout that the data came in."""
    is_real: bool = False
    """Whether the data held a model's real values, which have been quantized."""


def read_input(source: Any, framing: Framing, ends: Ends | None, options: InputOptions) -> Input:
    """Read the input of a design whose stream has this `framing`. Only a compiled model has `ends`."""
    if ends is None and (options.values == "real" or options.normalization):
        raise ConvstreamError("only a compiled model has a scale for real values, and so takes a mean and std")
    if is_picture(source):
        return _from_picture(source, framing, ends, options)
    if options.resize or options.normalization:
        raise ConvstreamError("resize, mean and std are for pictures, but the input is an array")
    array = host.finite_numbers(_only_array(source))
    if ends is None:
        layout = find_layout(array.shape, framing.shape, options.layout)
        return Input(framing.type.check("the input", layout.to_frames(array)), layout)
    if options.layout == "auto" and ends.input.shape in (array.shape, array.shape[1:]) and array.size:
        layout = Layout("hwc" if array.shape == ends.input.shape else "nhwc")
        frames = ends.input.to_stream(array.reshape(-1, *ends.input.shape)).reshape(-1, *framing.shape)
    else:
        layout = find_layout(array.shape, framing.shape, options.layout)
        frames = layout.to_frames(array)
    if options.values == "auto":
        return _for_model(frames, layout, ends, host.holds_real_values(array, ends.input.quantization))
    return _for_model(frames, layout, ends, options.values == "real")


def _only_array(source: ArraySource) -> NDArray[Any]:
    if len(arrays := load_arrays(source)) != 1:
        raise ConvstreamError(f"{source!s} must hold one array, but holds {', '.join(arrays) or 'none'}")
    return arrays.popitem()[1]


def _for_model(frames: NDArray[Any], layout: Layout, ends: Ends, is_real: bool) -> Input:
    quantization = ends.input.quantization
    if not is_real:
        return Input(quantization.type.check("the input", frames), layout)
    frames = ends.input.to_stream(ends.prepared(ends.input.from_stream(frames))).reshape(frames.shape)
    host.check_range(frames, quantization)
    return Input(quantization.integers(frames, ends.ties), layout, is_real)


def _from_picture(path: PathLike, framing: Framing, ends: Ends | None, options: InputOptions) -> Input:
    """Read each page of a picture as a frame."""
    if ends and options.layout != "auto":
        raise ConvstreamError("layout has no use here: a picture has its own, and so has a model's output")
    flattened = _flattened_picture(ends.input, framing.shape) if ends else None
    shape = flattened[0] if flattened else framing.shape
    pages = load_sized(path, shape, options.resize)
    layout = Layout("nhwc" if len(pages) > 1 else "hwc")
    if ends is None:
        return Input(framing.type.check(str(path), [page.pixels for page in pages]), layout)
    if is_real := options.values != "quantized":
        normalization = options.normalization or host.Normalization.expected_by(ends.input.quantization)
    frames = host.finite_numbers([normalization(page) if is_real else page.pixels for page in pages])
    if flattened:
        frames = ends.input.to_stream(np.moveaxis(frames, -1, 1) if flattened[1] else frames)
    return _for_model(frames.reshape(-1, *framing.shape), layout, ends, is_real)


def _flattened_picture(end: End, frame: tuple[int, ...]) -> tuple[tuple[int, ...], bool] | None:
    """For a model that flattens a picture at once, give the picture's (H, W, C) and whether channels come first.

    Its stream is one long pixel, so only the shape of its input can tell. The shorter outer axis holds the channels.
    """
    if frame[:2] != (1, 1) or len(end.shape) not in (2, 3):
        return None
    if len(end.shape) == 3 and end.shape[0] < end.shape[2]:
        return (*end.shape[1:], end.shape[0]), True
    return (*end.shape, 1)[:3], False
