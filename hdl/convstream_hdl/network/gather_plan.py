"""The addresses, the buffer and the timing of a gather, which reads a frame's words in any order of nested loops."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..cost import Logic, Memory, Parts, Plan
from ..params import IntType
from ..streams import Fifo
from .lag import Lag

Integers = NDArray[np.int64]

_WORDS_IN_FLIGHT = 8
"""The buffer is this much deeper than its data, for the cycles from a write to its read and from a read to its room."""


class Loop(NamedTuple):
    """One of the nested loops. Each step adds `stride` to the address, or else `table` has each step's offset."""

    steps: int
    stride: int = 0
    table: Integers | None = None

    @property
    def offsets(self) -> Integers:
        return np.arange(self.steps) * self.stride if self.table is None else self.table


def as_loops(offsets: Integers) -> list[Loop]:
    """Find nested loops, outermost first, that give `offsets`, of which the least is 0. Strides spare a table.

    For example, 0 0 4 4 8 8 is 3 steps of 4 around 2 steps of 0.
    """
    if len(offsets) == 1:
        return []
    stride = int(offsets[1] - offsets[0])
    steps = 1 + int(np.argmax(np.append(np.diff(offsets) != stride, True)))
    if stride < 0 or len(offsets) % steps or (np.diff(offsets.reshape(-1, steps)) != stride).any():
        return [Loop(len(offsets), table=offsets)]
    return [*as_loops(offsets[::steps]), Loop(steps, stride)]


@dataclass(frozen=True, eq=False, kw_only=True)
class GatherPlan(Plan):
    """Gives the words of each frame at the addresses offsets[0][i] + offsets[1][j] + ..., with i changing slowest.

    A word may be given any number of times. Only the words from the lowest address to the highest are stored, in a
    ring buffer. A *block* is one step of the outermost loop, such as an output row, and room is freed block by block.
    """

    element: IntType
    lanes: int
    """The elements in a word, and in a beat of both streams."""
    frame_words: int
    """The words in an input frame."""
    offsets: tuple[Integers, ...]
    """For each nested loop, the outermost first, what each of its steps adds to a word's address in the frame."""

    @cached_property
    def stored(self) -> range:
        """The words of a frame that go into the buffer. From here on, addresses count from the first of them."""
        return range(sum(int(each.min()) for each in self.offsets), sum(int(each.max()) for each in self.offsets) + 1)

    @cached_property
    def loops(self) -> list[Loop]:
        """The same loops as the hardware counts them: split into loops of constant strides, where that is possible."""
        return [loop for each in self.offsets for loop in as_loops(each - each.min())] or [Loop(1)]

    @property
    def reads(self) -> int:
        """The words in an output frame."""
        return prod(map(len, self.offsets))

    @property
    def cycles(self) -> int:
        return max(self.frame_words, self.reads)

    @cached_property
    def floors(self) -> Integers:
        """For each block, the lowest address that it or any later block reads. All below that can be overwritten."""
        return np.minimum.accumulate(self.loops[0].offsets[::-1])[::-1]

    @cached_property
    def lag(self) -> Lag:
        """How far the output runs behind the input, when both move at an even pace. Times are in frames.

        Of B blocks, block b is read from the time b / B + lag until (b + 1) / B + lag. The hardware surely keeps a
        lag at which each block's highest word is in when the block starts. No lag is possible at which a block would
        end before its lowest word has begun to arrive.
        """
        outer, *inner = self.loops
        lowest = self.stored.start + outer.offsets
        highest = lowest + sum(int(loop.offsets.max()) for loop in inner)
        starts = np.arange(outer.steps) / outer.steps
        least = (lowest / self.frame_words - starts).max() - 1 / outer.steps
        return Lag(float(least), float(((highest + 1) / self.frame_words - starts).max()))

    @cached_property
    def depth(self) -> int:
        """The buffer holds all that has arrived by the end of a block, less what lies below that block's floor."""
        blocks, stored = self.loops[0].steps, len(self.stored)
        ends = (np.arange(blocks) + 1) / blocks + self.lag.most
        frames, words = np.divmod(np.ceil(ends * self.frame_words).astype(np.int64), self.frame_words)
        written = frames * stored + np.clip(words - self.stored.start, 0, stored)
        return Fifo.words(int((written - self.floors).max()) + _WORDS_IN_FLIGHT)

    @property
    def pointer_bits(self) -> int:
        """Pointers count words modulo a power of two, so great that the sign of any two's difference is right."""
        return (self.depth + 2 * len(self.stored)).bit_length() + 1

    def table(self, level: int) -> Any:
        """The ROM of the loop at `level`, or None. A row has a step's offset, and in the outermost loop its floor."""
        table = self.loops[level].table
        return None if table is None else np.stack([table] if level else [table, self.floors], axis=1)

    def parts(self) -> Parts:
        yield Memory("reordering buffers", self.lanes * self.element.bits, self.depth)
        tables = [table for level in range(len(self.loops)) if (table := self.table(level)) is not None]
        for table in tables:
            yield Memory("tables", table.shape[1] * int(table.max()).bit_length(), len(table), rom=True)
        yield Logic.CONTROL, 2
        yield Logic.COUNTER, self.reads.bit_length() + self.frame_words.bit_length()
        yield Logic.POINTER, 3 * self.pointer_bits
        yield Logic.ADDER, (len(tables) + 1) * self.pointer_bits
        yield Logic.REGISTER, 6 * self.pointer_bits
