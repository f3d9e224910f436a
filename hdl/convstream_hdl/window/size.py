"""An image size that is set at run time."""

from dataclasses import dataclass
from typing import Any

from amaranth import Const, Module, Signal, Value
from amaranth.lib import data

from ..params import Geometry
from ..streams.loops import Count

SETTLING_CYCLES = 2
"""The cycles after a change of size until the registers that depend on it are right. A reset must outlast them."""


def size_layout(largest: Geometry) -> data.StructLayout:
    """The layout of a `size` port: the image's height and width in pixels."""
    return data.StructLayout({"height": range(largest.rows.size + 1), "width": range(largest.columns.size + 1)})


@dataclass(frozen=True, eq=False)
class RuntimeSize:
    """The signals that hold an image's size, for hardware that was planned for the largest one.

    Such hardware is the fixed hardware with the middle of each axis left out: what happens at the start of an axis
    is counted from its start, and what happens at its end from its end.
    """

    largest: Geometry
    signals: Any
    """A view with the fields of `size_layout`."""


def count(size: RuntimeSize | None, axis: str, most: int, unit: int = 1) -> int | Count:
    """The count of a loop along the `row` or `column` axis that takes a step for each `unit` pixels."""
    if size is None:
        return most
    height, width, _ = size.largest.in_shape
    value, largest = {"row": (size.signals.height, height), "column": (size.signals.width, width)}[axis]
    return Count(most, value, largest, unit)


def scaled_by_width(m: Module, name: str, size: RuntimeSize, at_largest: int, per_pixel: int, bits: int) -> Value:
    """A number, modulo 2**bits, that is `at_largest` for the widest image and `per_pixel` less for each pixel less."""
    if not per_pixel:
        return Const(at_largest % (1 << bits), bits)
    # Shifts and adders keep synthesis from spending a DSP on the product.
    product, result = Signal(bits, name=f"{name}_product", reset_less=True), Signal(bits, name=name, reset_less=True)
    factor, at_zero = abs(per_pixel), at_largest - per_pixel * size.largest.columns.size
    m.d.sync += [
        product.eq(sum(size.signals.width.shift_left(bit) for bit in range(bits) if factor >> bit & 1)),
        result.eq(at_zero + product if per_pixel > 0 else at_zero - product),
    ]
    return result
