"""Putting a loop's index into the names of the signals that are made in it, for the Verilog and its waveforms."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from amaranth import Signal

T = TypeVar("T")

_LABELS: ContextVar[dict[int, str] | None] = ContextVar("labels", default=None)


def each(axis: str, items: Iterable[T]) -> Iterator[T]:
    """Iterate over `items`. A signal `sum` made for item 2 of the axis "filter" is `sum_filter2` in the Verilog.

    It works in comprehensions, through any calls, and nested: `product_filter2_lane5`.
    """
    labels = _LABELS.get()
    for index, item in enumerate(items):
        first = _next_serial()
        try:
            yield item
        finally:
            if labels is not None:
                for serial in range(first, _next_serial()):
                    labels[serial] = f"_{axis}{index}{labels[serial]}"  # an inner loop has finished first


@contextmanager
def recording_labels() -> Iterator[dict[int, str]]:
    """Collect the suffix that `each` gives to each signal made in the block, by the signal's `duid`."""
    token = _LABELS.set(labels := defaultdict[int, str](str))
    try:
        yield labels
    finally:
        _LABELS.reset(token)


def _next_serial() -> int:
    """Amaranth numbers all signals in the order of their making."""
    return Signal(name="").duid  # type: ignore[attr-defined]
