"""A requantization's multipliers and shifts, in the form that the hardware runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from operator import or_

from .rule import OFFSET_BITS, SLOPE_BITS, Requantization

DOUBLE_ROUNDING_BITS = 31
"""TensorFlow Lite's `double` rule first rounds the product of two 32-bit numbers to its upper half."""


@dataclass(frozen=True)
class Scaling:
    """The hardware multiplies by a factor, shifts by `early_shift`, and then shifts by the filter's own amount."""

    factors: tuple[tuple[int, ...], ...]
    """A factor for each filter. A leaky rule has a second row, for negative inputs."""
    early_shift: int
    """A first shift that rounds half up, which only the `double` rule has."""
    shifts: tuple[int, ...]
    """Each filter's last shift, which rounds as the rule says."""
    offsets: tuple[int, ...]
    """What is added to each filter's shifted product before it is rounded."""
    fraction_bits: int
    """The bits below the point in `offsets`, and so in the shifted product. Rounding needs at least one."""

    @cached_property
    def bits(self) -> int:
        """The width of the largest factor."""
        return max(1, max(max(row) for row in self.factors).bit_length())


@cache
def scaling_of(rule: Requantization) -> Scaling:
    """The narrowest factors that carry out `rule` exactly. A leaky slope is multiplied into them."""
    early = DOUBLE_ROUNDING_BITS if rule.rounding == "double" else 0
    factors = [[m << max(0, early - s) for m, s in zip(rule.multiplier, rule.shift, strict=True)]]
    shifts = [max(0, s - early) for s in rule.shift]
    if rule.slope is not None:
        factors = [[m << SLOPE_BITS for m in factors[0]], [m * rule.slope for m in factors[0]]]
        if early:
            early += SLOPE_BITS
        else:
            shifts = [s + SLOPE_BITS for s in shifts]
    # A filter that always gives zero may have any shift; and zeros at the end of every factor cancel.
    live = [s for m, s in zip(factors[0], shifts, strict=True) if m] or [0]
    shifts = [s if m else min(live) for m, s in zip(factors[0], shifts, strict=True)]
    zeros = _common_zeros([m for row in factors for m in row] if any(factors[0]) else [1], early or min(shifts))
    if early:
        early -= zeros
    else:
        shifts = [s - zeros for s in shifts]
    spare = _common_zeros(rule.offset, OFFSET_BITS - 1)
    offsets = tuple(offset >> spare for offset in rule.offset)
    narrowed = tuple(tuple(m >> zeros for m in row) for row in factors)
    return Scaling(narrowed, early, tuple(shifts), offsets, OFFSET_BITS - spare)


def _common_zeros(numbers: Iterable[int], most: int) -> int:
    """The zero bits that all of `numbers` end in, up to `most`."""
    every = reduce(or_, numbers, 1 << most)
    return (every & -every).bit_length() - 1
