"""Choosing the engine, the word and the width converters of a window generator."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from math import gcd, lcm

from ..cost import Parts, Plan
from ..errors import ConvstreamError, check_int
from ..params import Axis, Framing, Geometry, IntType, ceil_div, divisors
from ..params.framing import MAX_LANES
from ..streams import Fifo, FifoPlan, RepackPlan, skid_parts
from .ring_plan import RingPlan
from .sliding import SlidingPlan
from .walk import Walk

MAX_TILE = 1 << 15
"""The most elements that the sliding engine gives at once."""
_EARLY_WINDOWS = 4
"""More than the registers from the sliding engine's input to its consumer."""


@dataclass(frozen=True)
class Route(Plan):
    """One way from input to output: repack -> FIFO -> engine -> wiring -> FIFO -> repack."""

    before: RepackPlan
    engine: RingPlan | SlidingPlan
    after: tuple[RepackPlan, ...]
    cycles: int
    pixels: int = 1
    """In each of the engine's cells."""
    windows: int = 1
    """In each of its beats."""
    in_fifo: int = 0
    out_fifo: int = 0

    def parts(self) -> Parts:
        yield from (self.before, self.engine, *self.after)
        for lanes, depth in (self.before.lanes, self.in_fifo), (self.after[0].in_lanes, self.out_fifo):
            if depth:
                yield FifoPlan(lanes * self.engine.element.bits, depth)

    @property
    def area(self) -> int:
        """A rough size in bits of logic, to choose among routes that are fast enough.

        Each bit that leaves the engine has about two registers, as has each bit of a RAM's ports. A stored bit
        counts as 1 / 128 of one.
        """
        registers = self.after[0].in_lanes * self.engine.element.bits
        memory = sum(width * (2 + depth // 128) for width, depth in self.memories)
        return 2 * registers + memory + sum(plan.area for plan in (self.before, *self.after))


@lru_cache(maxsize=1024)
def _rings(
    geometry: Geometry, words: tuple[int, ...], block: int | None, repeats: int, element: IntType, pad_value: int
) -> tuple[RingPlan, ...]:
    """Many foldings of a layer try the same rings, and sizing them is most of what a plan costs."""
    return tuple(RingPlan(Walk(geometry, word, block, repeats), element, pad_value) for word in words)


def _with_fast_source(ring: RingPlan, in_beats: int, bound: int) -> RingPlan:
    """Used alone, the generator assumes that its source can send a beat every cycle, so its ring can be smaller."""
    return replace(ring, source_speedup=Fraction(max(bound, ring.cycles), max(in_beats, ring.walk.frame_words)))


@dataclass(frozen=True, kw_only=True)
class WindowPlan(Plan):
    """What a WindowGenerator takes and gives, and how fast.

    A patch comes in blocks of `block` channels, each in (r, s, c) order: all channels (the default) for
    `hwc`, one for Darknet's `chw`. The other options serve a MAC array:

    - `split`: each block starts a new beat, and comes `repeats` times.
    - `interleave`: a block is so many groups of channels, which take turns element by element.
    - `period`: the consumer takes this many cycles for a frame, so the generator need be no faster.
    """

    geometry: Geometry
    element: IntType
    lanes: int = 1
    in_lanes: int | None = None
    pad_value: int = 0
    block: int | None = None
    split: bool = False
    repeats: int = 1
    interleave: int = 1
    period: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "element", IntType.parse(self.element, "element"))
        check_int("lanes", self.lanes, 1, MAX_LANES)
        if self.in_lanes is not None:
            check_int("in_lanes", self.in_lanes, 1, MAX_LANES)
        check_int(f"pad_value for {self.element} input", self.pad_value, self.element.min, self.element.max)
        _ = self.input, self.output

    @property
    def block_channels(self) -> int:
        return self.block or self.geometry.channels

    @cached_property
    def output(self) -> Framing:
        geometry = self.geometry
        if not self.split:
            return Framing((*geometry.out_size, geometry.patch), self.lanes, self.element)
        records = geometry.channels // self.block_channels * self.repeats
        shape = geometry.rows.out, geometry.columns.out * records, geometry.taps * self.block_channels
        return Framing(shape, self.lanes, self.element)

    @cached_property
    def input(self) -> Framing:
        """By default as many lanes as the output, up to a pixel for each window of a beat."""
        geometry = self.geometry
        pixels = next((n for n in divisors(geometry.columns.size) if n >= self.output.pixels_per_beat), 1)
        if pixels > 2 * self.output.pixels_per_beat:
            pixels = gcd(geometry.columns.size, self.output.pixels_per_beat)
        default = self.lanes if self.lanes < geometry.channels else pixels * geometry.channels
        return Framing(geometry.in_shape, self.in_lanes or default, self.element)

    @property
    def bound(self) -> int:
        """No generator with these ports can take fewer cycles for a frame."""
        return max(self.input.beats, self.output.beats)

    @cached_property
    def route(self) -> Route:
        """The smallest route that keeps up, or else the fastest."""
        routes = list(self._sliding_routes())
        if self.geometry.taps == 1 and not self.period:  # alone, a 1 x 1 kernel does without memory if it can
            routes = [route for route in routes if not route.memories] or routes
        if self.geometry.taps > 1 or self.period or not routes:
            routes += self._ring_routes()
        if not routes:
            raise ConvstreamError(f"{self.lanes} lanes need more than {MAX_TILE} window elements at once")
        pace = max(self.period, min(route.cycles for route in routes))
        return min((route for route in routes if route.cycles <= pace), key=lambda route: route.area)

    @property
    def cycles_per_frame(self) -> int:
        return self.route.cycles

    def parts(self) -> Parts:
        yield self.route

    def skid_parts(self) -> Parts:
        """What `skid=True` adds to the WindowGenerator."""
        engine = self.route.engine
        return skid_parts(engine.width if isinstance(engine, RingPlan) else self.lanes * self.element.bits)

    def _repack(self, record: int, in_lanes: int, lanes: int) -> RepackPlan:
        return RepackPlan(self.element, record, in_lanes, lanes)

    def _ring_routes(self) -> tuple[Route, ...]:
        words = divisors(self.block_channels) if self.interleave == 1 else (self.block_channels,)
        rings = _rings(self.geometry, words, self.block, self.repeats, self.element, self.pad_value)
        bound, source, record = self.bound, self.input, self.output.record
        return tuple(
            Route(
                self._repack(source.record, source.lanes, word),
                ring if self.period else _with_fast_source(ring, source.beats, bound),
                (self._repack(record, word, self.lanes),),
                max(bound, ring.cycles),
            )
            for word, ring in zip(words, rings, strict=True)
        )

    def _sliding_routes(self) -> Iterator[Route]:
        geometry, channels = self.geometry, self.geometry.channels
        if self.repeats > 1:
            return
        cells = {(word, 1) for word in divisors(channels) if word % self.block_channels == 0}
        if geometry.taps == 1 and self.interleave == 1 and (self.block_channels == channels or not self.split):
            cells |= {(word, 1) for word in (*divisors(channels), min(self.input.lanes, channels))}
        cells.add((channels, self.input.pixels_per_beat))
        for word, pixels in sorted(cells):
            windows = 1
            if word == channels:
                wanted = self.output.pixels_per_beat
                windows = lcm(wanted, pixels // gcd(pixels, geometry.columns.stride))
            elif self.output.pixels_per_beat > 1 and channels % word:
                continue
            columns = self._cell_columns(pixels, windows)
            engine = SlidingPlan(
                geometry.rows, columns, ceil_div(channels, word), word * pixels, self.element, self.pad_value
            )
            if engine.lanes <= MAX_TILE:
                yield self._sliding_route(engine, word, pixels, windows)

    def _cell_columns(self, pixels: int, windows: int) -> Axis:
        """The columns as an engine sees them that takes `pixels` and gives `windows` a beat."""
        axis = self.geometry.columns
        if pixels == windows == 1:
            return axis
        size, stride, before = (
            axis.size // pixels,
            windows * axis.stride // pixels,
            ceil_div(axis.before, pixels),
        )
        ksize = before + ((windows - 1) * axis.stride + axis.span - 1 - axis.before) // pixels + 1
        after = (ceil_div(axis.out, windows) - 1) * stride + ksize - before - size
        return Axis(size, ksize, stride, 1, before, after)

    def _sliding_route(self, engine: SlidingPlan, word: int, pixels: int, windows: int) -> Route:
        geometry, record = self.geometry, self.output.record
        tile = windows * geometry.taps * word
        after: tuple[RepackPlan, ...] = (self._repack(record, tile, self.lanes),)
        if tile > record:
            row = geometry.columns.out * geometry.patch
            after = self._repack(row, tile, record), self._repack(record, record, self.lanes)

        def fifo(cycles: int, beats: int, *, of_input: bool) -> int:
            """A side that needs more than a cycle a beat must keep working through the engine's idle steps."""
            idles = engine.cycles > beats or (of_input and self._waits_between_frames(engine))
            return engine.unevenness(of_input=of_input) + Fifo.LATENCY + 4 if cycles > beats and idles else 0

        return Route(
            self._repack(self.input.record, self.input.lanes, engine.word),
            engine,
            after,
            max(self.bound, engine.cycles),
            pixels,
            windows,
            in_fifo=fifo(self.input.beats, engine.taken, of_input=True),
            out_fifo=fifo(max(self.output.beats, self.period), engine.given, of_input=False),
        )

    def _waits_between_frames(self, engine: SlidingPlan) -> bool:
        """Whether the input cannot spare the time of the windows that leave while a frame's first word is gathered."""
        consumer = max(self.output.beats, self.period)
        spare = max(consumer, self.input.beats) - self.input.beats
        return engine.lookahead > 0 and consumer > engine.given and spare < _EARLY_WINDOWS * consumer / engine.given

    def wiring(self) -> list[int]:
        """For each lane after the engine, the engine's lane that it is."""
        route, block = self.route, self.block_channels
        members = block // self.interleave
        in_block = [group * members + member for member in range(members) for group in range(self.interleave)]
        if isinstance(route.engine, RingPlan):
            return in_block if self.interleave > 1 else list(range(route.engine.walk.word))
        word, cells, axis = route.engine.word // route.pixels, route.engine.columns, self.geometry.columns
        if word % block:
            return list(range(word))
        start, step = cells.before * route.pixels - axis.before, axis.dilation // cells.dilation
        return [
            (r * cells.ksize * route.pixels + start + window * axis.stride + s * step) * word + first + channel
            for window in range(route.windows)
            for first in range(0, word, block)
            for r in range(self.geometry.rows.ksize)
            for s in range(axis.ksize)
            for channel in in_block
        ]
