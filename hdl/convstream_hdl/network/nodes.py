"""What a network asks of each of its layers, and the layers that other packages already build."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..layer import ConvLayer, LayerPlan
from ..params import Framing
from ..streams import RepackPlan
from ..streams.repack import repackers
from .lag import Lag, data_lag, window_intake, window_lag

PIPELINE_CYCLES = 96
"""More than the registers from any layer's input to its output, with the steps of a serial requantizer."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Node(ABC):
    """The plan of one layer. The lanes of each of its streams divide the channels.

    Given inputs at an even pace, with any period of `cycles` or more, a layer gives its output at an even pace.
    """

    inputs: tuple[Framing, ...]
    output: Framing

    @abstractmethod
    def blocks(self) -> dict[str, Any]:
        """New components to chain. The first takes a beat of every input side by side."""

    @property
    def cycles(self) -> int:
        """For a frame."""
        return max(framing.beats for framing in (*self.inputs, self.output))

    @property
    def multipliers(self) -> int:
        return 0

    @property
    def memories(self) -> list[tuple[int, int]]:
        """(width, depth) of each RAM and ROM."""
        return []

    @property
    def intake(self) -> int:
        """The beats of FIFO that each input needs."""
        return 0

    def lag(self, period: int) -> Lag:
        """Of the output behind the inputs."""
        beat = max(1 / framing.beats for framing in (*self.inputs, self.output))
        return Lag(-beat, 2 * beat + PIPELINE_CYCLES / period)

    def repack(self, lanes: int, record: int | None = None) -> RepackPlan:
        """From the lanes that the layer works in to those of its output."""
        return RepackPlan(self.output.type, record or self.output.record, lanes, self.output.lanes)


@dataclass(frozen=True, eq=False, kw_only=True)
class ReshapeNode(Node):
    """The same elements in the same order, as pixels of another size."""

    def blocks(self) -> dict[str, Any]:
        return repackers("repack", [self.repack(self.inputs[0].lanes, prod(self.output.shape))])


@dataclass(frozen=True, eq=False, kw_only=True)
class ConvNode(Node):
    """A convolution. A fully connected layer is one of 1 x 1 over a single pixel."""

    layer: LayerPlan
    weights: NDArray[np.int64]
    bias: NDArray[np.int64]

    def blocks(self) -> dict[str, Any]:
        repack = self.repack(self.layer.output.lanes, self.layer.output.record)
        return {"conv": ConvLayer(self.layer, self.weights, self.bias), **repackers("repack", [repack])}

    @property
    def cycles(self) -> int:
        return max(super().cycles, self.layer.cycles_per_frame)

    @property
    def multipliers(self) -> int:
        return self.layer.multipliers

    @property
    def memories(self) -> list[tuple[int, int]]:
        return self.layer.memories

    @property
    def intake(self) -> int:
        return window_intake(self.layer.window)

    def lag(self, period: int) -> Lag:
        """A pixel's time each to replay a patch, to sum it and to requantize. Winograd's tiles wait to become rows."""
        geometry, walked = self.layer.geometry, self.layer.window.geometry
        tiles = self.layer.algorithm_plan.held_share
        most = window_lag(self.layer.window) + 3 / walked.windows + tiles + PIPELINE_CYCLES / period
        return Lag(data_lag(geometry), most)
