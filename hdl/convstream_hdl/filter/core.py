"""The image filter."""

from typing import Any

import numpy as np
from amaranth import EnableInserter, Module, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..cells import Pipeline, Timed, delayed
from ..labels import each
from ..params.framing import lane_stream
from ..streams import ResultQueue, Skid, chain
from ..window import WindowGenerator
from .arithmetic import RuntimeProducts
from .plan import FilterPlan, PassPlan


class Filter(wiring.Component):
    """An image filter. Frames of (H, W, C) go in and come out, a beat every cycle, as a FilterPlan describes.

        i -> window -> sums -> window -> sums -> ... -> skid buffer -> o

    With run-time kernels, the port `kernelN` gives the coefficients and the shift of step N, counted from 0. They
    must not change while a frame is inside. Reset abandons the present frame.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, plan: FilterPlan) -> None:
        self.plan = plan
        kernels = {
            f"kernel{number}": In(first.products.layout)
            for number, (first, *_) in enumerate(plan.passes)
            if isinstance(first.products, RuntimeProducts)
        }
        super().__init__({"i": In(plan.input.signature), "o": Out(plan.output.signature), **kernels})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan = self.plan
        blocks: dict[str, Any] = {}
        for number, passes in enumerate(plan.passes):
            names = [f"step{number}_columns", f"step{number}_rows"] if len(passes) > 1 else [f"step{number}"]
            for name, sweep in zip(names, passes, strict=True):
                blocks[f"{name}_window"] = WindowGenerator(sweep.window, family=plan.family)
                blocks[f"{name}_sums"] = sums = WindowSums(sweep)
                if plan.coefficient_type:
                    m.d.comb += sums.kernel.eq(getattr(self, f"kernel{number}"))
        if not plan.coefficient_type:
            blocks["skid"] = Skid(plan.output.signature)
        chain(m, self.i, blocks, self.o)
        return m


class WindowSums(wiring.Component):
    """The arithmetic of one pass of a filter: each beat of windows gives a beat of results.

    Adders move only while `o.ready` is high, which costs no logic; so `o.ready` must not wait for `o.valid`.
    DSPs cannot be stalled, so the multipliers of a run-time `kernel` run freely and a queue takes their results.
    """

    i: stream.Interface
    o: stream.Interface
    kernel: Any

    def __init__(self, plan: PassPlan) -> None:
        self.plan = plan
        ports = {"i": In(plan.window.output.signature), "o": Out(lane_stream(plan.result_type, plan.result_lanes))}
        if isinstance(plan.products, RuntimeProducts):
            ports["kernel"] = In(plan.products.layout)
        super().__init__(ports)

    def elaborate(self, platform: Any) -> Any:
        m = Module()
        plan, sink = self.plan, self.o
        if isinstance(plan.products, RuntimeProducts):
            queue = ResultQueue(self.o.signature, latency=plan.latency, interval=1, family=plan.products.family)
            chain(m, queue.o, {}, self.o)
            m.submodules.queue, sink = queue, queue.i
            m.d.comb += [self.i.ready.eq(queue.room), queue.reserve.eq(self.i.valid & queue.room)]
            entering = queue.reserve
        else:
            m.d.comb += self.i.ready.eq(self.o.ready)
            entering = self.i.valid
        m.d.comb += sink.valid.eq(delayed(m, entering, plan.latency, "valid", reset=True))
        m.d.comb += [lane.eq(result) for lane, result in zip(sink.payload, self._results(Pipeline(m)), strict=True)]
        return m if sink is not self.o else EnableInserter(self.o.ready)(m)

    def _results(self, pipe: Pipeline) -> list[Value]:
        """The results in (window, channel, plane) order, from lanes in (window, tap, channel, plane) order."""
        plan, products = self.plan, self.plan.products
        lanes = np.arange(plan.window.lanes).reshape(plan.windows, plan.window.geometry.taps, plan.channels, -1)
        results = []
        for own in each("lane", lanes.swapaxes(1, 2).reshape(plan.windows * plan.channels, -1).tolist()):
            taps = [Timed(self.i.payload[lane], 0) for lane in own]
            if isinstance(products, RuntimeProducts):
                sums, shift = products.sums(pipe, taps, list(self.kernel.coefficients)), self.kernel.shift
            else:
                sums, shift = products.sums(pipe, taps), None
            results += [plan.finish.pixel(pipe, sums, shift)] if plan.finish else sums
        return [pipe.at(result, plan.latency) for result in results]
