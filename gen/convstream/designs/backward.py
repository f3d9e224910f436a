"""A convolution's input gradient."""

from typing import Any, Unpack

import numpy as np

from convstream_boards.families import family_for
from convstream_hdl import Framing, IntType, LayerPlan
from convstream_hdl.col2im import BackwardLayer, BackwardPlan
from convstream_hdl.errors import check_choice
from convstream_hdl.layer import folded
from convstream_hdl.mac import PRODUCTS

from ..darknet import layer_of
from ..files import ArraySource, PathLike
from ..reference import input_gradient
from .base import Design, Frames, LayerSource
from .weights import Integers, LayerWeights, hardest_patches, layer_facts


class BackwardDesign(Design):
    kind = "backward"

    def __init__(self, plan: BackwardPlan, weights: Integers, options: dict[str, Any], name: str) -> None:
        self.plan, self.weights = plan, weights
        self.input: Framing = plan.input
        self.output, self.cycles_per_frame = plan.output, plan.cycles_per_frame
        self.multipliers = plan.products.multipliers
        super().__init__(options, name, plan.products.family.name)

    def core(self) -> BackwardLayer:
        return BackwardLayer(self.plan, self.weights)

    def reference(self, frames: Frames) -> Frames:
        geometry, groups = self.plan.geometry, self.plan.products.groups
        return input_gradient(frames, self.weights, geometry.in_shape, groups=groups, **geometry.placement())

    def hardest_frames(self) -> list[Frames]:
        groups = self.plan.products.groups
        found = hardest_patches(self.plan.transposed(self.weights, groups), self.input.type)
        return [np.broadcast_to(np.tile(pixel, groups), self.input.shape) for _, pixel in found]

    def facts(self) -> dict[str, Any]:
        return layer_facts(self.plan.products, self.cycles_per_frame, self.options)


def backward(
    *,
    weights: ArraySource | None = None,
    filters: int | None = None,
    seed: int = 0,
    groups: int | None = None,
    input_type: str = "s8",
    weight_type: str = "s8",
    simd: int | None = None,
    pe: int | None = None,
    multipliers: int | None = None,
    in_lanes: int | None = None,
    out_lanes: int | None = None,
    algorithm: str = "auto",
    tuser: bool = False,
    name: str = "backward",
    target: str = "generic",
    output: PathLike | None = None,
    **geometry: Unpack[LayerSource],
) -> BackwardDesign:
    """The input gradient of a convolution, or a transposed convolution: (Ho, Wo, M) in, exact (H, W, C) out.

    The geometry and `weights`, (M, C / groups, R, S), are the forward layer's. `input_type` is the gradient's.
    `simd` counts along the M filters, and `pe` along the K elements of a patch.
    """
    shape, filters, groups = layer_of(geometry, filters, groups)
    source = LayerWeights.given(weights, filters, seed, IntType.parse(weight_type, "weight_type"))
    forward = LayerPlan(
        geometry=shape,
        filters=source.filters,
        groups=groups,
        input_type=IntType.parse(input_type, "input_type"),
        weight_type=source.type,
        in_lanes=in_lanes,
        algorithm=check_choice("algorithm", algorithm, PRODUCTS),
        family=family_for(target),
    )
    kernel, options = source.for_layer(forward)
    products = BackwardPlan.transposing(forward)
    products = products.fitted(BackwardPlan.transposed(kernel, groups), np.zeros(1, np.int64))
    plan = BackwardPlan(forward.geometry, folded(products, simd=simd, pe=pe, multipliers=multipliers), out_lanes)
    mac = plan.products.mac
    options |= {"simd": mac.set_lanes, "pe": mac.out_lanes, "algorithm": mac.chosen_algorithm}
    options |= {"in_lanes": plan.input.lanes, "out_lanes": plan.output.lanes}
    return BackwardDesign(plan, kernel, options, name).with_tuser(tuser).write(output)
