"""Sums of products as a float tensor, which takes in any bias or batch normalization before it is rounded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import frexp
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convstream_hdl import IntType, Requantization

from . import rules
from .builder import Builder, View
from .layer import Integers, require
from .quantization import Quantization
from .values import Real, Scaled, constant, operand

Floats = NDArray[np.float64]
ProductLayer = Callable[[Integers, Integers, int, Requantization], View]
"""Adds the layer for these weights, bias, input zero point and rule."""

OPERAND_BITS = 16
"""The width given to an input that the model leaves in floats. With its sign it fits one DSP of any family."""
_MOST_FRACTION_BITS = 12
"""Sums that the model never quantizes keep at most this many bits below their own unit."""


@dataclass(frozen=True, eq=False)
class Filters:
    """Filter f gives gains[f] x (the sum of its weights times the inputs less their zero point) + offsets[f]."""

    layer: ProductLayer
    weights: Integers
    """With the filters first."""
    given: Quantization
    """Of the inputs."""
    axis: int
    """The axis of the result that the filters lie along."""
    gains: Floats
    offsets: Floats

    @property
    def reach(self) -> Floats:
        """For each filter, a bound on the size of its result less its offset."""
        farthest = max(self.given.type.max - self.given.zero, self.given.zero - self.given.type.min)
        return np.abs(self.weights).reshape(len(self.weights), -1).sum(axis=1) * np.abs(self.gains) * farthest

    def quantized(self, wanted: Quantization) -> View:
        require((np.abs(self.offsets) < 2.0**40 * self.gains).all(), "a scale or bias out of range")
        bias = np.rint(self.offsets / self.gains).astype(np.int64)
        rule = rules.like_float(self.gains.astype(np.float32) / np.float32(wanted.scale), wanted)
        return self.layer(self.weights, bias, self.given.zero, rule)


class Products(Real):
    """The result of a convolution or a dense layer, before it is rounded."""

    def __init__(self, builder: Builder, filters: Filters) -> None:
        require(np.isfinite([filters.gains, filters.offsets]).all(), "a scale or bias that is not finite")
        self.filters, reach = filters, filters.reach
        bounds = float((filters.offsets - reach).min()), float((filters.offsets + reach).max())
        super().__init__(builder, filters.quantized, bounds)

    def finest(self, bits: int) -> Quantization:
        """The scale is the largest gain times a power of two, so that equal gains need no multiplier."""
        gain = float(np.float32(np.abs(self.filters.gains).max())) or 1.0
        whole_bits = frexp(max(map(abs, self.bounds)) / gain + 1)[1] + 1
        fraction_bits = min(bits - whole_bits, _MOST_FRACTION_BITS)
        return Quantization(gain * 2.0**-fraction_bits, 0, IntType(whole_bits + fraction_bits, True))

    def absorb(self, function: str, operands: Sequence[Any]) -> Real | None:
        """Arithmetic with a constant for each filter changes only the gains and the offsets."""
        filters, first = self.filters, operands[0] is self
        if function not in ("add", "subtract", "multiply", "divide") or (function == "divide" and not first):
            return super().absorb(function, operands)
        spread = np.moveaxis(np.broadcast_to(operands[first], self.shape), filters.axis, -1)
        each = spread[(0,) * (spread.ndim - 1)].astype(np.float64)
        if (spread != each).any():
            return None
        with np.errstate(all="ignore"):
            gain, offset = {
                "add": (1, each),
                "subtract": (1, -each) if first else (-1, each),
                "multiply": (each, 0),
                "divide": (1 / each, 0),
            }[function]
            changed = replace(filters, gains=filters.gains * gain, offsets=filters.offsets * gain + offset)
        return Products(self.builder, changed)


def product_operand(value: Any) -> tuple[View, Quantization]:
    """The integers that a layer of products takes for a float tensor.

    The bounds of unrounded sums are far wider than their real values, so OPERAND_BITS over those bounds would lose
    precision with each such layer. They are refused.
    """
    x, given = operand(value, OPERAND_BITS)
    layers, unchecked = value.builder.layers, [x.stream]
    while unchecked and not value.exact:
        if (layer := layers[unchecked.pop()]).output.type.bits > 8:
            require(not hasattr(layer, "weights"), f"its input is not quantized, and neither is {layer.name!r}")
            unchecked += layer.sources
    return x, given


def products(builder: Builder, layer: ProductLayer, given: Quantization, w: Scaled, bias: Any, axis: int) -> Products:
    """The float result of a layer whose weights `w` have their filters first, and which gives them along `axis`."""
    require(np.abs(w.integers).max() < 1 << 15, "weights of more than 16 bits")
    gains = (np.float32(given.scale) * w.filter_scales()).astype(np.float64)
    offsets = np.broadcast_to(0.0 if bias is None else constant(bias, "bias").ravel(), len(gains)).astype(np.float64)
    return Products(builder, Filters(layer, w.integers, given, axis, gains, offsets))


def sum_bias(bias: Any, x_scale: Any, w_scale: Any) -> Floats | None:
    """The real values of a QOperator's bias, whose integers count in units of the sums."""
    return None if bias is None else constant(bias, "bias").ravel() * np.ravel(x_scale * w_scale).astype(np.float64)
