"""The address unit, which carries out a walk over every tap of every window."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import Out

from ..params import Axis
from ..streams import Loops
from .walk import ReadOrder
from .walk import Walk as Walk


class ZeroPadAddressUnit(wiring.Component):
    """Yields one tap a cycle, frame after frame, from counters and constant increments.

    The payload has the word's `address` in the frame, `outside` for a tap in the padding (its address then
    means nothing), `frame_first`, `window_first` and `frame_last`. With `ring_bits`, each frame's addresses
    follow on from the previous frame's, modulo 2**ring_bits, and `o.valid` waits for the first `o.ready`, which
    saves a gate ahead of every counter. The first tap of a frame always bears the address of the frame's first
    word, so that a reader can wait for the frame to begin. Latency is 1.
    """

    o: stream.Interface

    def __init__(self, walk: ReadOrder, *, ring_bits: int | None = None) -> None:
        self.walk = walk
        self.address_bits = ring_bits or walk.address_bits
        self._in_ring = bool(ring_bits)
        self._frame_stride = walk.frame_words if ring_bits else 0
        flags = dict.fromkeys(("outside", "frame_first", "window_first", "frame_last"), 1)
        super().__init__({"o": Out(stream.Signature(data.StructLayout({"address": self.address_bits, **flags})))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        walk, tap = self.walk, self.o.payload
        step = Signal()
        m.d.comb += step.eq(self.o.ready if self._in_ring else self.o.ready | ~self.o.valid)
        m.submodules.loops = loops = Loops({name: count for name, (count, _) in walk.loops.items()}, step)

        address = Signal(self.address_bits)
        increment = Signal(self.address_bits)
        inside = Signal(len(walk.padded_axes))
        window_first = Signal()
        frame_first = Signal()
        window_last = Signal(init=1)
        frame_last = Signal(init=1)
        with m.If(step):
            m.d.sync += [
                self.o.valid.eq(1),
                address.eq(address + increment),
                increment.eq(self._increment(loops, frame_last)),
                inside.eq(Cat(_inside(loops, name, axis) for name, axis in walk.padded_axes.items())),
                window_last.eq(loops.advances(walk.corner_loops[-1]) if walk.corner_loops else loops.last),
                window_first.eq(window_last),
                frame_last.eq(loops.last),
                frame_first.eq(frame_last),
            ]
        m.d.comb += [
            tap.address.eq(address),
            tap.outside.eq(~inside.all()),
            tap.frame_first.eq(frame_first),
            tap.window_first.eq(window_first),
            tap.frame_last.eq(frame_last),
        ]
        return m

    def _increment(self, loops: Loops, at_first_tap: Value) -> Value:
        """What the address gains from the loops' present tap to the next."""
        increments, travelled = self.walk.increments()
        if not increments:
            return Const(self._frame_stride, self.address_bits)
        choice: Value = Const(self._frame_stride + self.walk.lead - travelled, self.address_bits)
        for name, increment in reversed(increments.items()):
            choice = Mux(loops.wraps(name), choice, Const(increment, self.address_bits))
        if self.walk.lead:
            second_tap = next(iter(increments.values())) - self.walk.lead
            choice = Mux(at_first_tap, Const(second_tap, self.address_bits), choice)
        return choice


def _inside(loops: Loops, name: str, axis: Axis) -> Value:
    """Whether the present tap is in the image along one axis."""
    spans = {index: axis.inside(index) for index in range(axis.ksize)}
    return ~Cat(
        (loops.index(f"tap_{name}") == index) & ~loops.within(f"out_{name}", span)
        for index, span in spans.items()
        if len(span) < axis.out
    ).any()
