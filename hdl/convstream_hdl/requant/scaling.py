"""A requantization's multipliers and shifts, in the form that the hardware runs."""

from dataclasses import dataclass
from functools import cache, cached_property, reduce
from operator import or_

from .rule import SLOPE_BITS, Requantization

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
    every = reduce(or_, (m for row in factors for m in row)) or 1
    zeros = min((every & -every).bit_length() - 1, early or min(shifts))
    if early:
        early -= zeros
    else:
        shifts = [s - zeros for s in shifts]
    return Scaling(tuple(tuple(m >> zeros for m in row) for row in factors), early, tuple(shifts))
