"""A generated design behind the serial link, and that on a board's pins."""

from typing import Any

from amaranth import ClockSignal, Elaboratable, Instance, Module, ResetInserter, ResetSignal, Signal
from amaranth.lib import io, wiring
from amaranth.lib.wiring import In, Out

from convstream_hdl.streams import frame_end

from .link import SerialLink


class Shell(wiring.Component):
    """Joins `link` to the Verilog module `top`, which has the ports of a generated folder.

    For a module with `s_axis_tuser`, `marked_beats` is the beats in an input frame.
    """

    rx: Signal
    tx: Signal

    def __init__(self, top: str, link: SerialLink, marked_beats: int | None = None) -> None:
        self.top, self.link, self.marked_beats = top, link, marked_beats
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.link = link = self.link
        m.d.comb += [link.rx.eq(self.rx), self.tx.eq(link.tx)]
        marker: list[Any] = []
        if self.marked_beats:
            m.submodules.marker = ResetInserter(link.restart)(frame := Module())
            last = frame_end(frame, link.o, self.marked_beats)
            first = Signal(init=1)
            with frame.If(link.o.valid & link.o.ready):
                frame.d.sync += first.eq(last)
            marker.append(("i", "s_axis_tuser", first))
        m.submodules.core = Instance(
            self.top,
            *marker,
            i_clk=ClockSignal(),
            i_rst=link.restart,
            i_s_axis_tdata=link.o.payload,
            i_s_axis_tvalid=link.o.valid,
            o_s_axis_tready=link.o.ready,
            o_m_axis_tdata=link.i.payload,
            o_m_axis_tvalid=link.i.valid,
            i_m_axis_tready=link.i.ready,
        )
        return m


class BoardTop(Elaboratable):
    """The Verilog module `shell` on the platform's clock, reset and first UART."""

    def __init__(self, shell: str) -> None:
        self.shell = shell

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        uart = platform.request("uart", 0, dir="-")
        m.submodules.rx = rx = io.Buffer(io.Direction.Input, uart.rx)
        m.submodules.tx = tx = io.Buffer(io.Direction.Output, uart.tx)
        if ("esp32", 0) in platform.resources:
            # On the ULX3S, an ESP32 whose GPIO0 is not driven high can take over JTAG after a few seconds.
            m.submodules.gpio0 = gpio0 = io.Buffer(io.Direction.Output, platform.request("esp32", 0, dir="-").gpio0)
            m.d.comb += gpio0.o.eq(1)
        m.submodules.shell = Instance(
            self.shell, i_clk=ClockSignal(), i_rst=ResetSignal(allow_reset_less=True), i_rx=rx.i, o_tx=tx.o
        )
        return m
