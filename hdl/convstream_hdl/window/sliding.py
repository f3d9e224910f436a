"""The window engine that gives every tap at once, from delay lines."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..cells import Family
from ..cost import Logic, Parts, Plan
from ..params import Axis, IntType, ceil_div
from ..params.framing import lane_stream
from ..streams import Loops
from ..streams.chain import hold
from ..streams.delay import delay_line, delay_parts


@dataclass(frozen=True)
class SlidingPlan(Plan):
    """A raster of cells, each `words` words of `word` elements, is scanned a word a step.

    The raster is the image, grown by idle steps only where wide pads make more windows than cells.
    """

    rows: Axis
    columns: Axis
    words: int
    word: int
    element: IntType
    pad_value: int = 0

    @cached_property
    def image(self) -> tuple[range, range]:
        """The raster's rows and columns that take input."""
        rows, columns = (
            range(start := max(0, axis.before - axis.span + 1), start + axis.size) for axis in (self.rows, self.columns)
        )
        return rows, columns

    @cached_property
    def width(self) -> int:
        return max(self.image[1].stop, (self.columns.out - 1) * self.columns.stride + 1)

    @cached_property
    def lookahead(self) -> int:
        """Cells from the raster's start to the first window's last tap."""
        rows, columns = (max(0, axis.span - 1 - axis.before) for axis in (self.rows, self.columns))
        return rows * self.width + columns

    @cached_property
    def height(self) -> int:
        return max(self.image[0].stop, (self.rows.out - 1) * self.rows.stride + 1, self.lookahead // self.width + 1)

    @property
    def cycles(self) -> int:
        return self.height * self.width * self.words

    @property
    def taken(self) -> int:
        return self.rows.size * self.columns.size * self.words

    @property
    def given(self) -> int:
        return self.rows.out * self.columns.out * self.words

    @property
    def lanes(self) -> int:
        return self.rows.ksize * self.columns.ksize * self.word

    def unevenness(self, *, of_input: bool) -> int:
        """The most beats by which the input or the output strays from an even pace, if steps are even."""
        rows, columns = ((a.size, 1) if of_input else (a.out, a.stride) for a in (self.rows, self.columns))
        beats = self.taken if of_input else self.given
        loops = [
            (rows[0], columns[0] * self.words, rows[1] * self.width * self.words),
            (columns[0], self.words, columns[1] * self.words),
            (self.words, 1, 1),
        ]
        drift = sum((count - 1) * abs(moved * self.cycles - steps * beats) for count, moved, steps in loops)
        if of_input:  # the idle steps ahead of the image wait for the frame's first word
            drift += (self.image[0].start * self.width + self.image[1].start) * self.words * beats
        return ceil_div(drift, self.cycles)

    @property
    def delays(self) -> list[tuple[int, int, int]]:
        """(bits, taps, steps between taps) down the rows, then along the columns."""
        bits = self.word * self.element.bits
        return [
            (bits, self.rows.ksize, self.rows.dilation * self.width * self.words),
            (bits * self.rows.ksize, self.columns.ksize, self.columns.dilation * self.words),
        ]

    def parts(self) -> Parts:
        bits = self.word * self.element.bits
        padded = [sum(len(axis.inside(n)) < axis.out for n in range(axis.ksize)) for axis in (self.rows, self.columns)]
        never_padded = (self.rows.ksize - padded[0]) * (self.columns.ksize - padded[1])
        yield Logic.CONTROL, 3
        yield Logic.COUNTER, 2 * sum(n.bit_length() + 1 for n in (self.height, self.width, self.words) if n > 1)
        yield Logic.COUNTER, sum(padded)
        yield Logic.MASK, (self.lanes // self.word - never_padded) * bits
        yield Logic.REGISTER, bits + self.lanes * self.element.bits
        for delay in self.delays:
            yield from delay_parts(*delay, purpose="line buffers")

    @property
    def latency(self) -> int:
        """Cycles from a window's last tap to its beat."""
        return 2


class SlidingWindow(wiring.Component):
    """Each beat is one word from every tap of a window, in (r, s, c) order.

        i -> row delays -> column delays -> pad -> o

    Taps in the padding pick up neighbouring rows or frames, and are replaced. So a frame's last windows
    leave as the next frame's first words enter; if no frame has begun, idle steps push them out.
    `o.ready` reaches `i.ready` through logic. `last` marks a frame's final beat.
    """

    i: stream.Interface
    o: stream.Interface
    last: Signal

    def __init__(self, plan: SlidingPlan, family: Family) -> None:
        self.plan, self.family = plan, family
        super().__init__(
            {
                "i": In(lane_stream(plan.element, plan.word)),
                "o": Out(lane_stream(plan.element, plan.lanes)),
                "last": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan = self.plan
        raster = {"row": plan.height, "column": plan.width, "word": plan.words}
        flowing = Signal()
        scan = Signal()
        shift = Signal()
        place = Signal()
        m.submodules.scanned = scanned = Loops(raster, scan)
        m.submodules.placed = placed = Loops(raster, place)

        # Stage 1 scans the input. A frame's scan starts only once its first word is on offer.
        between_frames = Signal(init=1)
        stepped = Signal()
        opened = Signal()
        word = Signal(plan.word * plan.element.bits)
        in_image = scanned.within("row", plan.image[0]) & scanned.within("column", plan.image[1])
        moves = self.i.valid | ~in_image & ~between_frames
        first_window = Cat(
            scanned.index("row") == plan.lookahead // plan.width,
            scanned.index("column") == plan.lookahead % plan.width,
            scanned.index("word") == 0,
        ).all()
        m.d.comb += [
            flowing.eq(~self.o.valid | self.o.ready),
            self.i.ready.eq(flowing & in_image),
            scan.eq(flowing & moves),
        ]
        hold(m, word, self.i.payload, flowing)
        with m.If(scan):
            m.d.sync += between_frames.eq(scanned.last)
        with m.If(flowing):
            m.d.sync += [stepped.eq(moves | between_frames), opened.eq(moves & first_window)]

        # Stage 2 shifts the delay lines, and follows the position of the window's corner.
        running = Signal()
        placing = opened | stepped & running
        m.d.comb += [shift.eq(flowing & stepped), place.eq(flowing & placing)]
        with m.If(place):
            m.d.sync += running.eq(~placed.last)
        row_taps = delay_line(m, "rows", word, *plan.delays[0][1:], shift, self.family)
        column_taps = delay_line(m, "columns", Cat(row_taps), *plan.delays[1][1:], shift, self.family)
        rows = _Position(m, placed, "row", plan.rows, place)
        columns = _Position(m, placed, "column", plan.columns, place)
        pad = Const(plan.pad_value, plan.element.bits).replicate(plan.word)
        window = Cat(
            Mux(row_inside & column_inside, column.word_select(r, len(word)), pad)
            for r, row_inside in enumerate(rows.inside)
            for column, column_inside in zip(column_taps, columns.inside, strict=True)
        )
        hold(m, self.o.payload, window, flowing)
        with m.If(flowing):
            m.d.sync += [
                self.o.valid.eq(placing & rows.has_window & columns.has_window),
                self.last.eq(rows.final & columns.final & placed.wraps("word")),
            ]
        return m


class _Position:
    """What the corner's position on one axis says about the window there."""

    def __init__(self, m: Module, loops: Loops, name: str, axis: Axis, step: Value) -> None:
        final = (axis.out - 1) * axis.stride
        self.final = loops.at_least(name, final)
        self.has_window = ~loops.at_least(name, final + 1)
        if axis.stride > 1:
            phase = Signal(range(axis.stride), name=f"{name}_phase")
            with m.If(step & loops.advances(name)):
                m.d.sync += phase.eq(Mux(loops.wraps(name) | (phase == axis.stride - 1), 0, phase + 1))
            self.has_window &= phase == 0
        self.inside = []
        for tap in range(axis.ksize):
            span = axis.inside(tap)
            ended = loops.at_least(name, span.stop * axis.stride) if span.stop < axis.out else Const(0, 1)
            self.inside.append(loops.at_least(name, span.start * axis.stride) & ~ended)
