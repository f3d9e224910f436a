"""Broadcasting: a stream's elements, repeated to fill a larger frame."""

from dataclasses import dataclass
from math import prod
from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..cells import Family
from ..cost import Logic, Parts
from ..params.framing import lane_stream
from ..streams import Fifo, FifoPlan, Loops, RepackPlan
from ..streams.delay import loop_delay, loop_parts
from ..streams.repack import repackers
from .lag import Lag
from .nodes import PIPELINE_CYCLES, Node


@dataclass(frozen=True, eq=False, kw_only=True)
class RepeatNode(Node):
    """Each run of `record` input elements is given several times over. A record is whole pixels, or one element.

        i -> Repacker -> Fifo -> Repeater -> o

    The first copy of a record leaves at the output's rate, which is far above the input's. The FIFO gathers the next
    record meanwhile, so that it is ready by then.
    """

    record: int
    family: Family

    @property
    def lanes(self) -> int:
        """The lanes that go into the Repeater. A single element is copied to all lanes of the output."""
        return 1 if self.record == 1 else self.output.lanes

    @property
    def record_beats(self) -> int:
        return self.record // self.lanes

    @property
    def _records(self) -> int:
        """The records in a frame."""
        return prod(self.inputs[0].shape) // self.record

    @property
    def passes(self) -> int:
        """The times that each beat of a record leaves."""
        return self.output.beats // (self._records * self.record_beats)

    @property
    def _repack(self) -> RepackPlan:
        return RepackPlan(self.output.type, self.record, self.inputs[0].lanes, self.lanes)

    @property
    def _fifo_depth(self) -> int:
        """A whole record, and the part of the next that comes while it leaves. Single elements need none."""
        beats = self.record_beats
        return beats + beats // self.passes + 2 * Fifo.LATENCY if self.record > 1 else 0

    def parts(self) -> Parts:
        bits = self.lanes * self.output.type.bits
        yield from (self._repack, FifoPlan(bits, self._fifo_depth) if self._fifo_depth else None)
        yield from loop_parts(bits, self.record_beats)
        yield Logic.MUX, bits
        yield Logic.COUNTER, (self.passes * self.record_beats).bit_length()

    def blocks(self) -> dict[str, Any]:
        blocks: dict[str, Any] = dict(repackers("repack", [self._repack]))
        if self._fifo_depth:
            signature = lane_stream(self.output.type, self.lanes)
            blocks["record"] = Fifo(signature, depth=self._fifo_depth, family=self.family)
        return blocks | {"repeater": Repeater(self)}

    def lag(self, period: int) -> Lag:
        """A record starts to leave once it is whole. The FIFO lets the input run ahead by that much."""
        return Lag(-1 / self.inputs[0].beats, 1 / self._records + PIPELINE_CYCLES / period)

    def burst_delay(self, period: int) -> float:
        return (self.inputs[0].beats + PIPELINE_CYCLES) / period


class Repeater(wiring.Component):
    """Passes a record on, and then repeats it from a delay line that is one record long."""

    i: stream.Interface
    o: stream.Interface

    def __init__(self, node: RepeatNode) -> None:
        self.node = node
        super().__init__({"i": In(lane_stream(node.output.type, node.lanes)), "o": Out(node.output.signature)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        node, given = self.node, Value.cast(self.i.payload)
        step, beat = Signal(), Signal(len(given))
        m.submodules.loops = loops = Loops({"copy": node.passes, "beat": node.record_beats}, step)
        repeating = loops.at_least("copy", 1)
        earlier = loop_delay(m, "earlier", beat, node.record_beats, step, node.family)
        m.d.comb += [
            beat.eq(Mux(repeating, earlier, given)),
            Value.cast(self.o.payload).eq(beat.replicate(node.output.lanes // node.lanes)),
            self.o.valid.eq(repeating | self.i.valid),
            self.i.ready.eq(self.o.ready & ~repeating),
            step.eq(self.o.valid & self.o.ready),
        ]
        return m
