"""A whole convolution layer."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from amaranth.lib import wiring

from convstream_boards import Board
from convstream_boards.families import family_for
from convstream_hdl import ConvstreamError, Framing, IntType, LayerPlan, Requantization
from convstream_hdl.errors import check_int
from convstream_hdl.mac.plan import BIAS_TYPE
from convstream_hdl.requant import fixed_point
from convstream_hdl.requant.rule import per_filter
from convstream_hdl.weights import Loaded, Rom, Storage, Tiled, WeightFormat

from ..darknet import layer_of
from ..estimate import Budget
from ..files import ArraySource, PathLike, load_array
from ..reference import conv2d, requantize
from .base import Design, Frames, LayerSource
from .weights import Integers, LayerWeights, hardest_patches, layer_facts


class ConvOptions(LayerSource, total=False):
    """The geometry, and the requantizing options of `Requantization`. `scale` stands for a multiplier and shift."""

    scale: ArraySource | None
    multiplier: ArraySource | None
    shift: ArraySource | None
    rounding: str | None
    output_zero_point: int | None
    relu: bool
    leaky: float | None
    clamp: tuple[int, int] | None
    output_type: str | None


_REQUANTIZING = ConvOptions.__optional_keys__ - LayerSource.__optional_keys__


class ConvDesign(Design):
    """`weights` and `bias` are as the hardware holds them, with the zero points taken in."""

    kind = "conv"

    def __init__(self, plan: LayerPlan, weights: Integers, bias: Integers, options: dict[str, Any], name: str) -> None:
        self.plan, self.weights, self.bias = plan, weights, bias
        self.input: Framing = plan.input
        self.output, self.cycles_per_frame, self.multipliers = (
            plan.output,
            plan.cycles_per_frame,
            plan.multipliers,
        )
        super().__init__(options, name, plan.family.name)

    def core(self) -> wiring.Component:
        return self.plan.component(self.weights, self.bias)

    def reference(self, frames: Frames) -> Frames:
        plan, options = self.plan, self.options
        zero = options["input_zero_point"]
        sums = conv2d(
            frames - zero,
            self.weights,
            groups=plan.groups,
            pad_value=plan.pad_value - zero,
            **plan.geometry.placement(),
        )
        sums += options.get("bias", 0)
        return requantize(sums, plan.requantization) if plan.requantization else sums

    def hardest_frames(self) -> list[Frames]:
        """The middle window gets the inputs that take an accumulator to each of its ends."""
        geometry, frames = self.plan.geometry, []
        rows, columns = (
            axis.out // 2 * axis.stride + np.arange(axis.ksize) * axis.dilation - axis.before
            for axis in (geometry.rows, geometry.columns)
        )
        real_rows, real_columns = (
            (rows >= 0) & (rows < geometry.rows.size),
            (columns >= 0) & (columns < geometry.columns.size),
        )
        for _, inputs in hardest_patches(self.weights, self.input.type):
            patch = np.tile(inputs.reshape(self.weights.shape[1:]).transpose(1, 2, 0), self.plan.groups)
            frames.append(np.zeros(geometry.in_shape, np.int64))
            frames[-1][np.ix_(rows[real_rows], columns[real_columns])] = patch[np.ix_(real_rows, real_columns)]
        return frames

    def facts(self) -> dict[str, Any]:
        return layer_facts(self.plan, self.cycles_per_frame, self.options)


class PortedDesign(ConvDesign):
    """A layer that takes its weights on a side input. `weights` and `bias` are what `run` and `verify` send."""

    def __init__(self, plan: LayerPlan, weights: Integers, bias: Integers, options: dict[str, Any], name: str) -> None:
        super().__init__(plan, weights, bias, options, name)
        self.buffer_bits = sum(width * depth for width, depth in plan.memories)

    @property
    def port(self) -> WeightFormat:
        assert self.plan.port
        return self.plan.port

    @property
    def side_inputs(self) -> dict[str, Framing]:
        return {"weights": self.port.framing}

    def packed(self, weights: ArraySource | None = None, bias: ArraySource | None = None) -> Integers:
        """One set for the port, from weights and a bias as `conv` takes them, or else from the design's own."""
        options, kernel = self.options, self.weights
        if weights is not None:
            source = LayerWeights.given(weights, self.plan.filters, 0, IntType.parse(options["weight_type"]))
            kernel = _less_zero_points(source.for_layer(self.plan)[0], options)
        if bias is not None:
            options = options | {"bias": _for_filters("bias", bias, BIAS_TYPE, self.plan.filters)}
        return self.plan.pack(kernel, _offset(kernel, options))

    def side_data(
        self, frames: int, weights: ArraySource | None = None, bias: ArraySource | None = None
    ) -> dict[str, Frames]:
        framing, sets = self.port.framing, frames * self.plan.storage_plan.sets_per_frame or 1
        return {"weights": np.broadcast_to(self.packed(weights, bias), (sets, *framing.shape))}

    def facts(self) -> dict[str, Any]:
        framing = self.port.framing
        facts = super().facts() | {
            "buffer_bits": self.buffer_bits,
            "weight_set_bytes": framing.beats * framing.port_bits // 8,
        }
        if sets := self.plan.storage_plan.sets_per_frame:
            facts |= {"tile": self.options["tile"], "sets_per_frame": sets}
        return facts


def conv(
    *,
    weights: ArraySource | None = None,
    filters: int | None = None,
    seed: int = 0,
    groups: int | None = None,
    input_type: str = "u8",
    weight_type: str = "s8",
    pad_value: int | None = None,
    input_zero_point: int = 0,
    weight_zero_point: ArraySource | None = None,
    bias: ArraySource | None = None,
    simd: int | None = None,
    pe: int | None = None,
    multipliers: int | None = None,
    board: str | Board | None = None,
    fps: float | None = None,
    mhz: float | None = None,
    windows: int = 1,
    in_lanes: int | None = None,
    algorithm: str = "auto",
    load_weights: bool = False,
    tile: int | None = None,
    weight_lanes: int | None = None,
    tuser: bool = False,
    name: str = "conv",
    target: str | None = None,
    output: PathLike | None = None,
    **more: Unpack[ConvOptions],
) -> ConvDesign:
    """A convolution layer: (H, W, C) in, (Ho, Wo, M) out.

    `weights` is an array or `.npy` file shaped (M, C / groups, R, S); `filters` alone draws them from `seed`.
    `multipliers` picks the fastest `simd` and `pe` within that many DSPs, `board` the fastest that fit it,
    and `fps` the smallest that reach that frame rate at `mhz`. A board gives the default `target` and `mhz`.
    `pad_value` defaults to `input_zero_point`. With no requantizing option, the output is the exact sums.

    `load_weights` puts the weights in RAM, to be loaded between frames on a port of `weight_lanes`. `tile` holds
    that many patches and no weights, which pass the port once for each tile. `pack_weights` serves both.
    """
    budget = Budget(board=board, fps=fps, mhz=mhz, multipliers=multipliers, target=target)
    given: dict[str, Any] = dict(more)
    requantizing = {key: given.pop(key) for key in sorted(_REQUANTIZING & set(given))}
    geometry, filters, groups = layer_of(given, filters, groups)
    x_type, w_type = IntType.parse(input_type, "input_type"), IntType.parse(weight_type, "weight_type")
    zero = check_int(f"input_zero_point for {x_type} input", input_zero_point, x_type.min, x_type.max)

    source = LayerWeights.given(weights, filters, seed, w_type)
    plan = LayerPlan(
        storage=_storage(load_weights, tile, weight_lanes),
        geometry=geometry,
        filters=source.filters,
        groups=groups,
        input_type=x_type,
        weight_type=w_type,
        pad_value=zero if pad_value is None else pad_value,
        windows=windows,
        in_lanes=in_lanes,
        algorithm=algorithm,
        family=family_for(budget.target),
    )
    kernel, options = source.for_layer(plan)
    options |= {"pad_value": plan.pad_value, "input_zero_point": zero}
    if weight_zero_point is not None:
        options["weight_zero_point"] = points = _for_filters(
            "weight_zero_point", weight_zero_point, w_type, plan.filters
        )
        kernel = _less_zero_points(kernel, options)
        plan = replace(plan, weight_type=IntType.holding(w_type.min - points.max(), w_type.max - points.min()))
    if bias is not None:
        options["bias"] = _for_filters("bias", bias, BIAS_TYPE, plan.filters)
    offset = _offset(kernel, options)

    rule, stored = _requantization(plan.filters, requantizing)
    plan = replace(plan, requantization=rule).fitted(kernel, offset, zero)
    plan = budget.fold(plan, simd=simd, pe=pe)
    options |= stored | {
        "simd": plan.mac.set_lanes,
        "pe": plan.mac.out_lanes // plan.windows,
        "windows": plan.windows,
    }
    options |= {"in_lanes": plan.input.lanes, "algorithm": plan.chosen_algorithm}
    design = PortedDesign if plan.port else ConvDesign
    return design(plan, kernel, offset, options | plan.storage_plan.options, name).with_tuser(tuser).write(output)


def _storage(load_weights: bool, tile: int | None, weight_lanes: int | None) -> Storage:
    if load_weights and tile is not None:
        raise ConvstreamError("give load_weights or tile, not both: a tiled layer stores no weights")
    if tile is not None:
        return Tiled(tile, weight_lanes)
    if not load_weights and weight_lanes is not None:
        raise ConvstreamError("weight_lanes is the width of the weight port: give load_weights or tile too")
    return Loaded(weight_lanes) if load_weights else Rom()


def _for_filters(name: str, source: ArraySource, element: IntType, filters: int) -> Integers:
    return np.array(per_filter(name, load_array(source), element, filters))


def _less_zero_points(kernel: Integers, options: dict[str, Any]) -> Integers:
    return kernel - np.reshape(options.get("weight_zero_point", 0), (-1, 1, 1, 1))


def _offset(kernel: Integers, options: dict[str, Any]) -> Integers:
    """The bias, with the input's zero point taken in."""
    return options.get("bias", 0) - options["input_zero_point"] * kernel.sum(axis=(1, 2, 3))


def _requantization(filters: int, options: dict[str, Any]) -> tuple[Requantization | None, dict[str, Any]]:
    """The rule that the options ask for, if any, and the options to store for it."""
    options = {key: value for key, value in options.items() if value is not None and value is not False}
    if not options:
        return None, {}
    options |= {key: load_array(options[key]) for key in ("scale", "multiplier", "shift") if key in options}
    if "scale" in options:
        if "multiplier" in options or "shift" in options:
            raise ConvstreamError("give scale, or multiplier and shift, but not both")
        pairs = [fixed_point(scale) for scale in np.ravel(options.pop("scale")).tolist()]
        options |= {"multiplier": [pair[0] for pair in pairs], "shift": [pair[1] for pair in pairs]}
    keywords = {key.replace("output_zero_point", "zero_point"): value for key, value in options.items()}
    rule = Requantization(filters=filters, **keywords)
    for key, values in ("multiplier", rule.multiplier), ("shift", rule.shift):
        options[key] = values[0] if len(set(values)) == 1 else np.array(values)
    return rule, options
