"""The window generator."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..cells import GENERIC, Family
from ..params.framing import lane_stream
from ..streams import Fifo, Skid, chain, frame_end
from ..streams.chain import Rewire
from ..streams.repack import repackers
from .plan import WindowPlan
from .ring import RingWindow
from .ring_plan import RingPlan
from .sliding import SlidingWindow


class WindowGenerator(wiring.Component):
    """im2col on the fly: frames of (H, W, C) in, patches of (Ho, Wo, K) out, as a WindowPlan describes.

    Frames follow each other every `plan.cycles_per_frame` cycles. Padding is never stored. Reset abandons
    the present frame. `last` is high with a frame's final beat. `skid` adds a register that keeps `o.ready`
    from reaching the engine.
    """

    i: stream.Interface
    o: stream.Interface
    last: Signal

    def __init__(self, plan: WindowPlan, *, family: Family = GENERIC, skid: bool = False) -> None:
        self.plan, self.family, self.skid = plan, family, skid
        super().__init__({"i": In(plan.input.signature), "o": Out(plan.output.signature), "last": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan, route, family = self.plan, self.plan.route, self.family
        engine: RingWindow | SlidingWindow
        if isinstance(route.engine, RingPlan):
            engine = RingWindow(route.engine, family, skid=self.skid)
        else:
            engine = SlidingWindow(route.engine, family)
        m.submodules.engine = engine

        before: dict[str, Any] = {**repackers("gather", [route.before])}
        if route.in_fifo:
            before["in_fifo"] = Fifo(lane_stream(plan.element, route.before.lanes), depth=route.in_fifo, family=family)
        chain(m, self.i, before, engine.i)

        lanes = plan.wiring()
        tile = lane_stream(plan.element, len(lanes))
        after: dict[str, Any] = {"out_fifo": Fifo(tile, depth=route.out_fifo, family=family)} if route.out_fifo else {}
        after |= repackers("scatter", list(route.after))
        if self.skid and isinstance(engine, SlidingWindow):  # its beats are narrowest here
            after["skid"] = Skid(plan.output.signature)
        order = Rewire(engine.o.signature, tile, lambda taps: Cat(taps[lane] for lane in lanes))
        chain(m, engine.o, {"order": order, **after}, self.o)
        m.d.comb += self.last.eq(frame_end(m, self.o, plan.output.beats) if after else engine.last)
        return m
