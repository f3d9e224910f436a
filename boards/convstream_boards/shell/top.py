"""The shell on a board's pins."""

from typing import Any

from amaranth import ClockSignal, Elaboratable, Instance, Module, ResetSignal, Signal
from amaranth.lib import io

from ..families.pll import Pll, PllSetting
from .sdram import sdram_buffers

CORE_CLOCK = "core_clock"
"""The name of the top level's wire that clocks the design."""


class BoardTop(Elaboratable):
    """The Verilog module `shell` on the platform's clock, reset and first UART.

    With a `pll`, its design runs at the clock of that one's `setting`. Without, it runs on the platform's clock too.
    With `sdram`, the shell has the pins of the platform's SDRAM as well.
    """

    def __init__(
        self, shell: str, pll: Pll | None = None, setting: PllSetting | None = None, *, sdram: bool = False
    ) -> None:
        self.shell, self.pll, self.setting, self.sdram = shell, pll, setting, sdram

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        uart = platform.request("uart", 0, dir="-")
        m.submodules.rx = rx = io.Buffer(io.Direction.Input, uart.rx)
        m.submodules.tx = tx = io.Buffer(io.Direction.Output, uart.tx)
        if ("esp32", 0) in platform.resources:
            # On the ULX3S, an ESP32 whose GPIO0 is not driven high can take over JTAG after a few seconds.
            m.submodules.gpio0 = gpio0 = io.Buffer(io.Direction.Output, platform.request("esp32", 0, dir="-").gpio0)
            m.d.comb += gpio0.o.eq(1)
        core_clock, locked = Signal(name=CORE_CLOCK), Signal()
        if self.pll and self.setting:
            self.pll.instantiate(m, platform, self.setting, core_clock, locked)
        else:
            m.d.comb += [core_clock.eq(ClockSignal()), locked.eq(1)]
        m.submodules.shell = Instance(
            self.shell,
            *(sdram_buffers(m, platform, core_clock) if self.sdram else ()),
            i_clk=ClockSignal(),
            i_rst=ResetSignal(allow_reset_less=True),
            i_core_clk=core_clock,
            i_locked=locked,
            i_rx=rx.i,
            o_tx=tx.o,
        )
        return m
