"""The inputs that a float model is run on, to find the range of each of its tensors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convstream_hdl import ConvstreamError

from ..datasets import DataSet
from ..layouts import find_layout, picture_layout
from ..models.host import Normalization, as_pictures, finite_numbers
from ..pictures import load_sized

_NOISE_FRAMES = 2
"""Seeded weights give meaningless results anyway, and a frame of noise has values enough to show their ranges."""


@dataclass(frozen=True)
class Calibration:
    """A data set as the real values that a model takes."""

    data: DataSet
    shape: tuple[int, ...]
    """The shape of one frame of the model's input, without the batch axis."""
    normalization: Normalization | None
    """How pixels become real values. None if the data is an array that already holds those."""

    @classmethod
    def noise(cls, shape: tuple[int, ...]) -> "Calibration":
        """Make pictures of seeded noise, channels last."""
        pixels = np.random.default_rng(0).integers(0, 256, (_NOISE_FRAMES, *shape), np.uint8)
        return cls(DataSet(array=pixels), shape, Normalization.between(0, 1))

    def frames(self) -> Iterator[NDArray[np.float32]]:
        """Give the frames one by one, each as a batch of one in the model's shape."""
        array, batch = self.data.array, (1, *self.shape)
        if array is not None and array.shape == self.shape:
            array = array[None]
        if array is not None and array.shape[1:] == self.shape and not self.normalization:
            yield from (finite_numbers(frame[None]).astype(np.float32) for frame in array)
            return
        if array is not None and len(self.shape) not in (2, 3):
            raise ConvstreamError(f"the data is shaped {array.shape}, but the model takes a batch of {self.shape}")
        layout = picture_layout(batch)
        for frame in self._images(array, layout.frame(batch)):
            yield layout.from_frames(finite_numbers(frame[None])).astype(np.float32)

    def _images(self, array: NDArray[Any] | None, shape: tuple[int, ...]) -> Iterator[NDArray[Any]]:
        """Give each frame's real values as (H, W, C) `shape`."""
        if array is None:
            pictures = (page for path in self.data.pictures for page in load_sized(path, shape, resize=True))
            return map(self.normalization or Normalization.between(0, 1), pictures)
        own = array.shape[1:] == self.shape
        frames = (picture_layout(array.shape) if own else find_layout(array.shape, shape, "auto")).to_frames(array)
        return map(self.normalization, as_pictures(frames)) if self.normalization else iter(frames)
