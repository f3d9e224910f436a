"""What lies between a datapath and a design's ports."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring

from ..streams import FrameAligner, Loops, chain
from .ports import Ports, RegisterPort, Stream


class Edge(wiring.Component):
    """A datapath that counts its frames from reset, behind ports that mark them.

        i, i_tuser -> FrameAligner -> datapath -> o, with o_tlast and o_tuser from a count of its beats

    The members are those that `ports` lists. The datapath has a member of the same name for each stream and for a
    register port. If it has `last`, that marks the end of a frame on `o` and saves the count; `last1` does for `o1`.
    """

    def __init__(self, datapath: Any, ports: Ports) -> None:
        self.datapath, self.ports = datapath, ports
        super().__init__(ports.members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.core = self.datapath
        for stream in self.ports.inputs:
            self._take(m, stream)
        for stream in self.ports.outputs:
            self._give(m, stream)
        if any(isinstance(each, RegisterPort) for each in self.ports.entries):
            wiring.connect(m, wiring.flipped(self.member("axil")), self.datapath.axil)
        return m

    def member(self, *words: str) -> Any:
        """Return the member that has these words as its name, such as `i_tuser`."""
        return getattr(self, "_".join(words))

    def _take(self, m: Module, stream: Stream) -> None:
        blocks = {}
        if stream.tuser:
            blocks["aligner"] = aligner = FrameAligner(stream.framing)
            m.d.comb += [
                aligner.start.eq(self.member(stream.member, "tuser")),
                self.member("short_frame").eq(aligner.short),
                self.member("long_frame").eq(aligner.long),
            ]
        chain(m, self.member(stream.member), blocks, getattr(self.datapath, stream.member))

    def _give(self, m: Module, stream: Stream) -> None:
        source = getattr(self.datapath, stream.member)
        chain(m, source, {}, self.member(stream.member))
        last = getattr(self.datapath, stream.member.replace("o", "last"), None)
        if last is None:
            m.submodules[f"{stream.member}_frame"] = loops = Loops(
                {"beat": stream.framing.beats}, source.valid & source.ready
            )
            last = loops.last
        m.d.comb += self.member(stream.member, "tlast").eq(last)
        if stream.tuser:
            first = Signal(init=1, name=f"{stream.member}_first")
            with m.If(source.valid & source.ready):
                m.d.sync += first.eq(last)
            m.d.comb += self.member(stream.member, "tuser").eq(first)
