"""What a layer asks of the place where its weights are kept."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from amaranth.lib import wiring
from numpy.typing import NDArray

from ..cost import Plan

if TYPE_CHECKING:
    from ..layer import LayerPlan
    from .port import WeightFormat

Integers = NDArray[np.int64]


class Storage(ABC):
    """The choice of a place for the weights, with its options. It is a field of a LayerPlan."""

    built_in: ClassVar[bool] = False
    """Whether the weights are known when the hardware is generated, and never change."""

    @abstractmethod
    def plan(self, layer: "LayerPlan") -> "StoragePlan":
        """Check the options against `layer`, and size the storage for it."""

    @abstractmethod
    def component(self, layer: "LayerPlan", weights: Integers, bias: Integers) -> wiring.Component:
        """The whole layer's hardware."""


@dataclass(frozen=True, eq=False)
class StoragePlan(Plan, ABC):
    """The MAC array of `layer` together with whatever supplies its weights. Those are its `parts`.

    The defaults describe a storage that has every row of weights at hand, so that the array never waits for one.
    """

    replays_patches: ClassVar[bool] = False
    """Whether the storage holds patches itself, so that the window generator need never repeat one."""

    layer: "LayerPlan"

    @abstractmethod
    def fitted(self, rows: Integers, bias: Integers, input_zero_point: int) -> "LayerPlan":
        """Carry out `LayerPlan.fitted`, given a row of weights for each filter."""

    @property
    def port(self) -> "WeightFormat | None":
        """How a set of weights travels to the layer, if one does."""
        return None

    @property
    def options(self) -> dict[str, Any]:
        """The options of `convstream.conv` that give this same storage again."""
        return {}

    @property
    def sets_per_frame(self) -> int:
        """The sets of weights that must pass the port for every frame."""
        return 0

    @property
    def working_cycles(self) -> int:
        """The cycles of a frame in which the MAC array works."""
        return self.layer.algorithm_plan.cycles

    @property
    def mac_cycles(self) -> int:
        """`working_cycles`, and those in which the array waits for weights."""
        return self.working_cycles

    @property
    def pace(self) -> int:
        """The cycles for a frame that the other blocks must match, so that the array never waits for them."""
        return self.mac_cycles

    def cycles_per_frame(self, others: int) -> int:
        """The layer's period, if the slowest of its other blocks takes `others` cycles for a frame."""
        return max(self.mac_cycles, others)
