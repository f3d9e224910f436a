"""Rounding and saturating, as steps of a Pipeline."""

from amaranth import Const, Mux, Shape

from ..cells import Pipeline, Timed, delayed
from ..cells.pipeline import wrapped


def round_half_up(pipe: Pipeline, item: Timed, bits: int) -> Timed:
    """item / 2**bits, rounded to nearest with ties going up. It takes one cycle."""
    return pipe.register((item.value.shift_right(bits - 1) + 1).shift_right(1), item.time, "half_up")


def clamp(
    pipe: Pipeline, item: Timed, reach: tuple[int, int], low: int | None, high: int | None, shape: Shape
) -> Timed:
    """`item` kept from `low` to `high`, in as many bits as `shape` has. It takes two cycles.

    `reach` is the least and the greatest that `item` can be. An end that it cannot pass gets no comparator.
    """
    result = delayed(pipe.m, wrapped(item.value, shape.width), 1, "unclamped")
    if low is not None and reach[0] < low:
        result = Mux(delayed(pipe.m, item.value < low, 1, "too_low"), Const(low, shape), result)
    if high is not None and reach[1] > high:
        result = Mux(delayed(pipe.m, item.value > high, 1, "too_high"), Const(high, shape), result)
    return pipe.register(wrapped(result, shape.width), item.time + 1, "clamped")
