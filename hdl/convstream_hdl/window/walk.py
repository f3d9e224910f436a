"""The orders in which a ring buffer's words can be read, as nested loops with constant strides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import ClassVar

from amaranth.utils import ceil_log2

from ..errors import ConvstreamError
from ..params import Axis, Geometry


class ReadOrder(ABC):
    """Nested loops over the words of a frame, which were written one after another.

    Each read is a *tap*. The outer loops, named in `corner_loops`, move from window to window. The inner ones visit
    one window's taps, starting from its lowest address, which is called the window's *corner*.
    """

    corner_loops: ClassVar[tuple[str, ...]] = ()
    word: int
    """The elements in a word."""

    @property
    @abstractmethod
    def loops(self) -> dict[str, tuple[int, int]]:
        """Each loop's count and its stride in words, by name, with the outermost first."""

    @property
    @abstractmethod
    def frame_words(self) -> int:
        """The words that are written for a frame."""

    @property
    def window_words(self) -> int:
        """The words from a window's corner to its highest address, both included."""
        return self.frame_words

    @property
    def lead(self) -> int:
        """The words from the first window's corner, which may lie in the padding, to the frame's first word."""
        return 0

    @property
    def padded_axes(self) -> dict[str, Axis]:
        """The axes that have padding. The loops `out_NAME` and `tap_NAME` move along the axis NAME."""
        return {}

    @property
    def address_bits(self) -> int:
        return max(1, ceil_log2(self.frame_words))

    @property
    def reads(self) -> int:
        """The taps in a frame."""
        return prod(count for count, _ in self.loops.values())

    def increments(self) -> tuple[dict[str, int], int]:
        """What the address gains when each loop advances, innermost first, and its gain from first tap to last.

        When a loop advances, all loops inside it restart, so the address gains the loop's stride and loses
        the distance that those had travelled.
        """
        increments, travelled = {}, 0
        for name, (count, stride) in reversed(self.loops.items()):
            if count > 1:
                increments[name] = stride - travelled
                travelled += (count - 1) * stride
        return increments, travelled


@dataclass(frozen=True)
class Walk(ReadOrder):
    """The order in which a convolution reads the words of a frame that is stored as (H, W, C).

    A word holds `word` channels. A window is read in blocks of `block` channels, each `repeats` times and
    in (r, s, c) order. One block of all channels (the default) is `hwc`; blocks of one are Darknet's `chw`.
    """

    corner_loops = ("out_row", "out_column")

    geometry: Geometry
    word: int = 1
    block: int | None = None
    repeats: int = 1

    def __post_init__(self) -> None:
        channels, block = self.geometry.channels, self.block or self.geometry.channels
        if self.word < 1 or block < 1 or channels % block or block % self.word:
            raise ConvstreamError(f"word {self.word} must divide block {block}, and that the {channels} channels")

    @property
    def pixel_words(self) -> int:
        return self.geometry.channels // self.word

    @property
    def row_words(self) -> int:
        return self.geometry.columns.size * self.pixel_words

    @property
    def frame_words(self) -> int:
        return self.geometry.rows.size * self.row_words

    @property
    def window_words(self) -> int:
        return (self.geometry.rows.span - 1) * self.row_words + self.geometry.columns.span * self.pixel_words

    @property
    def lead(self) -> int:
        return self.geometry.rows.before * self.row_words + self.geometry.columns.before * self.pixel_words

    @property
    def padded_axes(self) -> dict[str, Axis]:
        axes = {"row": self.geometry.rows, "column": self.geometry.columns}
        return {name: axis for name, axis in axes.items() if axis.before or axis.after}

    @cached_property
    def loops(self) -> dict[str, tuple[int, int]]:
        rows, columns = self.geometry.rows, self.geometry.columns
        block_words = (self.block or self.geometry.channels) // self.word
        return {
            "out_row": (rows.out, rows.stride * self.row_words),
            "out_column": (columns.out, columns.stride * self.pixel_words),
            "block": (self.pixel_words // block_words, block_words),
            "repeat": (self.repeats, 0),
            "tap_row": (rows.ksize, rows.dilation * self.row_words),
            "tap_column": (columns.ksize, columns.dilation * self.pixel_words),
            "word": (block_words, 1),
        }
