"""What a layer asks of its algorithm."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from amaranth.lib import wiring
from numpy.typing import NDArray

from ..cost import Plan
from ..mac import MacArray, MacPlan
from ..params import Framing
from ..window import WindowPlan

if TYPE_CHECKING:
    from ..layer import LayerPlan

Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Algorithm(Plan, ABC):
    """How `layer` turns its convolution into the dot products of a MAC array, and their results into pixels.

        [ ahead ] -> window generator -> [ before ] -> MAC array -> [ after ] -> the layer's sums, in raster order

    An algorithm sizes the window generator and the array. Its own `parts` are the blocks around those two.
    """

    names: ClassVar[tuple[str, ...]]
    """The values of the `algorithm` option that choose it. A search over algorithms uses the first."""
    macs_per_product: ClassVar[float] = 1
    """The convolution's multiply-accumulates that each one of the array's stands for."""
    in_logic: ClassVar[bool] = False
    """Whether it spends LUTs in place of DSPs, so that a search tries it only where that is allowed."""

    layer: "LayerPlan"

    @classmethod
    def refusal(cls, layer: "LayerPlan") -> str | None:
        """What the algorithm needs and `layer` lacks, if anything, such as "groups 1, not 4"."""
        return None

    @classmethod
    @abstractmethod
    def dot_length(cls, layer: "LayerPlan") -> int:
        """The inputs of each dot product, which `simd` divides among cycles."""

    @classmethod
    def only_foldings(cls, layer: "LayerPlan") -> tuple[list[int], int] | None:
        """The values of `simd` that differ, in rising order, and the one `pe`, unless any folding will do."""
        return None

    @property
    @abstractmethod
    def name(self) -> str:
        """The value of `algorithm` that gives this same hardware again."""

    @property
    @abstractmethod
    def array(self) -> MacPlan:
        """The MAC array's folding. It is quick to work out, since it does not depend on the array's neighbours."""

    @property
    @abstractmethod
    def cycles(self) -> int:
        """The cycles in which the array works, for one frame."""

    @property
    @abstractmethod
    def pace(self) -> int:
        """The cycles for a frame that the blocks around the array are sized for."""

    @property
    @abstractmethod
    def window(self) -> WindowPlan: ...

    @property
    def input(self) -> Framing:
        """The layer's input, which `ahead` turns into the window generator's."""
        return self.window.input

    @property
    @abstractmethod
    def mac(self) -> MacPlan:
        """`array` as it is built: with its type of sums, and with the buffers that its neighbours call for."""

    @property
    @abstractmethod
    def out_lanes(self) -> int:
        """The layer's sums in each beat that `after` gives."""

    @property
    @abstractmethod
    def pixel_slots(self) -> int:
        """The even slots of time into which a frame's output falls. One holds a beat's pixels, or nothing."""

    @property
    def held_share(self) -> float:
        """The share of a frame by which `before` and `after` delay the output."""
        return 0

    @abstractmethod
    def operands(self, weights: Integers, bias: Integers) -> tuple[Integers, Integers]:
        """The array's rows of weights and their biases, from the layer's weights (M, C / groups, R, S) and bias."""

    def built_in_array(self, weights: Integers, bias: Integers) -> wiring.Component:
        """The MAC array for a layer's weights and bias that are built in."""
        return MacArray(self.mac, *self.operands(weights, bias))

    def ahead(self) -> dict[str, Any]:
        """New components to chain from the layer's input to the window generator."""
        return {}

    def before(self) -> dict[str, Any]:
        """New components to chain from the window generator to the array."""
        return {}

    def after(self) -> dict[str, Any]:
        """New components to chain behind the array."""
        return {}
