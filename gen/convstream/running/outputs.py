"""Turning the frames of a design's output stream into what the user asked for."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convstream_hdl import Framing

from ..files import PathLike, output_suffix
from ..models.ends import Ends
from ..pictures import FORMATS, check_picture_holds, save_pictures


def check_output(path: PathLike, framing: Framing, frames: int) -> None:
    """Refuse a file that could not hold so many output frames, before any time is spent on them."""
    if output_suffix("the output", path, (".npy", *FORMATS)) in FORMATS:
        check_picture_holds(path, frames, framing.shape[-1], framing.type)


def save_output(path: Path, array: NDArray[Any], frames: NDArray[np.int64], framing: Framing) -> None:
    """Write the stream's `frames` if `path` is a picture's, and otherwise `array`, which is their final form."""
    if path.suffix.lower() in FORMATS:
        save_pictures(path, frames, framing.type)
    else:
        with path.open("wb") as file:
            np.save(file, np.ascontiguousarray(array))


def model_output(frames: NDArray[np.int64], ends: Ends, is_real: bool) -> tuple[NDArray[Any], str]:
    """Give a batch in the model's own shape, and a few words on what it holds."""
    (batch,), tail = ends.results([frames], is_real).values(), ends.tail_summary
    if is_real:
        remark = f"after the {tail}" if tail else "real values"
    else:
        remark = f"quantized, ahead of the {tail}" if tail else "quantized"
    if len(batch) == 1 and batch.size == max(batch.shape) > 1:
        remark += f"; the greatest is at index {batch.argmax()}"
    return batch, remark
