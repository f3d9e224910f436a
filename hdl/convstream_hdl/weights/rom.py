"""A layer whose weights are built in."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import ArrayLike

from ..cost import Parts
from ..errors import ConvstreamError
from ..mac.constants import Constants
from ..mac.plan import HELD_BIAS_TYPE, narrowest_sums
from ..requant.rule import per_filter
from ..streams import chain
from .storage import Integers, Storage, StoragePlan

if TYPE_CHECKING:
    from ..layer import LayerPlan


@dataclass(frozen=True)
class Rom(Storage):
    """The weights and the bias are in ROM, or are constants if the MAC array uses them all in every cycle."""

    built_in = True

    def plan(self, layer: "LayerPlan") -> StoragePlan:
        return _RomPlan(layer)

    def component(self, layer: "LayerPlan", weights: Integers, bias: Integers) -> wiring.Component:
        return ConvLayer(layer, weights, bias)


class _RomPlan(StoragePlan):
    def fitted(self, rows: Integers, bias: Integers, input_zero_point: int) -> "LayerPlan":
        sum_type = narrowest_sums(self.layer.input_type, rows, bias)
        return replace(self.layer, sum_type=sum_type, biased=bool(np.any(bias)), weights=Constants(rows))

    def parts(self) -> Parts:
        yield self.layer.mac


class ConvLayer(wiring.Component):
    """Frames of (H, W, C) in, frames of (Ho, Wo, M) out, one every `plan.cycles_per_frame` cycles.

        i -> WindowGenerator -> MacArray -> Requantizer -> o

    `weights` is (M, C / groups, R, S), and `bias` joins the sums. `self.plan` is the plan fitted to them;
    its `input` and `output` describe the ports. Reset abandons the present frame.
    """

    i: stream.Interface
    o: stream.Interface
    size: Any

    def __init__(self, plan: "LayerPlan", weights: ArrayLike, bias: ArrayLike = 0) -> None:
        if not plan.storage.built_in:
            raise ConvstreamError(f"a ConvLayer cannot be built from a plan with storage={plan.storage}")
        self.weights = plan.weight_type.check("weights", weights)
        self.bias = np.array(per_filter("bias", bias, HELD_BIAS_TYPE, plan.filters))
        self.plan = plan.fitted(self.weights, self.bias)
        size = {"size": In(self.plan.window.size_layout)} if plan.runtime_size else {}
        super().__init__({"i": In(self.plan.input.signature), "o": Out(self.plan.output.signature), **size})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        array = self.plan.algorithm_plan.built_in_array(self.weights, self.bias)
        chain(m, self.i, blocks := self.plan.blocks(array), self.o)
        if self.plan.runtime_size:
            m.d.comb += blocks["window"].size.eq(self.size)
        return m
