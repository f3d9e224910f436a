"""Taking a slow stream from one clock domain to another."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out


class Crossing(wiring.Component):
    """Passes a beat from one clock domain to another, and waits until it is taken before it offers the next.

    A beat takes about three cycles of each clock. Only two flags cross, each of which toggles once for a beat. The
    payload is plain wires, so it must come straight from a register, and `o.payload` is only of use while `o.valid`
    is high: by then it has been steady for two cycles. Both domains must be reset together, for three cycles of each.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, bits: int, *, source: str, sink: str) -> None:
        self.source, self.sink = source, sink
        super().__init__({"i": In(stream.Signature(bits)), "o": Out(stream.Signature(bits))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        offered, offer_seen = Signal(), Signal()
        taken, taking_seen = Signal(), Signal()
        # The synchronizers are reset too. Or else, until the other side's reset arrived, a stale flag would be a beat.
        m.submodules.offer = FFSynchronizer(offered, offer_seen, o_domain=self.sink, reset_less=False)
        m.submodules.taking = FFSynchronizer(taken, taking_seen, o_domain=self.source, reset_less=False)

        waiting = Signal()  # the present beat has been offered
        m.d.comb += self.i.ready.eq(waiting & (taking_seen == offered))
        with m.If(self.i.ready):
            m.d[self.source] += waiting.eq(0)
        with m.Elif(self.i.valid & ~waiting):
            m.d[self.source] += [waiting.eq(1), offered.eq(~offered)]

        m.d.comb += [self.o.valid.eq(offer_seen != taken), self.o.payload.eq(self.i.payload)]
        with m.If(self.o.ready):
            m.d[self.sink] += taken.eq(offer_seen)
        return m
