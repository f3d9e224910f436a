"""Requantizing, by division and remainder."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from convstream_hdl.requant.rule import OFFSET_BITS, SLOPE_BITS, Requantization


def requantize(sums: ArrayLike, rule: Requantization) -> NDArray[np.int64]:
    """Apply `rule` to integers whose last axis is the filters."""
    values = np.asarray(sums, np.int64) + np.array(rule.bias)
    slope_bits = 0 if rule.slope is None else SLOPE_BITS
    reach = int(np.abs(values).max(initial=0)) * max(rule.multiplier) << slope_bits
    kind = np.int64 if reach < 2**62 and max(rule.shift) + slope_bits < 62 and not any(rule.offset) else object
    products = values.astype(kind) * np.array(rule.multiplier, kind)
    if rule.slope is not None:
        products *= np.where(values < 0, rule.slope, 2**SLOPE_BITS).astype(kind)
    shift = np.array(rule.shift, kind)
    if rule.rounding == "double":
        early = np.minimum(shift, 31)
        result = _divide(_divide(products, 2 ** (early + slope_bits), "half-up"), 2 ** (shift - early), "half-away")
    elif any(rule.offset):
        exact = products * 2**OFFSET_BITS + np.array(rule.offset, kind) * 2**shift
        result = _divide(exact, 2 ** (shift + OFFSET_BITS), rule.rounding)
    else:
        result = _divide(products, 2 ** (shift + slope_bits), rule.rounding)
    return np.clip(result + rule.zero_point, rule.low, rule.high).astype(np.int64)


def _divide(values: NDArray[Any], divisor: NDArray[Any], rounding: str) -> NDArray[Any]:
    """The quotient, rounded down or else to the nearest, with ties as `rounding` says."""
    quotient = values // divisor
    if rounding == "floor":
        return quotient
    twice_remainder = 2 * (values - quotient * divisor)
    tie_goes_up = {"half-up": True, "half-away": values > 0, "half-even": quotient % 2 == 1}[rounding]
    return quotient + ((twice_remainder > divisor) | (twice_remainder == divisor) & tie_goes_up)
