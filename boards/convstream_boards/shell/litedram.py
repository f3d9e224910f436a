"""LiteDRAM's controller for the ULX3S's SDRAM, as Verilog, with no CPU and no registers to set."""

from typing import Any

from convstream_hdl import ConvstreamError
from convstream_hdl.edge.ports import MemoryPort

from .sdram import CAS_LATENCY, DATA_BITS, READ_LATENCY, SIZE

try:
    from litedram.common import PhySettings
    from litedram.core.controller import LiteDRAMController
    from litedram.core.crossbar import LiteDRAMCrossbar
    from litedram.frontend.axi import LiteDRAMAXI2Native, LiteDRAMAXIPort
    from litedram.modules import MT48LC16M16
    from migen import Cat, ClockDomain, Module, Signal
    from migen.fhdl.verilog import convert
except ModuleNotFoundError as error:
    raise ConvstreamError(f"{error.name} is not installed: pip install 'convstream[boards]'") from None


def chip(mhz: float) -> Any:
    """The SDRAM's geometry, and its timings in cycles of this clock."""
    return MT48LC16M16(mhz * 1e6, "1:1")


def phy_settings(read_latency: int) -> Any:
    widths = {"databits": DATA_BITS, "dfi_databits": DATA_BITS, "nphases": 1, "rdphase": 0, "wrphase": 0}
    return PhySettings("GENSDRPHY", "SDR", **widths, cl=CAS_LATENCY, read_latency=read_latency, write_latency=0)


def verilog_of(top: Any, name: str, inputs: dict[str, Any], outputs: dict[str, Any]) -> bytes:
    """A Migen module with `sys_clk`, `sys_rst`, and a port of each given name for these signals."""
    top.clock_domains.cd_sys = domain = ClockDomain("sys")
    ports = {pin: Signal(len(signal), name_override=pin) for pin, signal in (inputs | outputs).items()}
    top.comb += [signal.eq(ports[pin]) for pin, signal in inputs.items()]
    top.comb += [ports[pin].eq(signal) for pin, signal in outputs.items()]
    return str(convert(top, {*ports.values(), domain.clk, domain.rst}, name=name)).encode()


def controller(name: str, slowest_mhz: float, fastest_mhz: float) -> bytes:
    """The Verilog module `name`: an AXI4 slave that drives the chip at any clock between these two."""
    module, top = chip(fastest_mhz), Module()
    module.timing_settings.tREFI = chip(slowest_mhz).timing_settings.tREFI - 1  # the one time that is a longest
    core = LiteDRAMController(
        phy_settings(READ_LATENCY), module.geom_settings, module.timing_settings, fastest_mhz * 1e6
    )
    crossbar, axi = LiteDRAMCrossbar(core.interface), LiteDRAMAXIPort(DATA_BITS, SIZE.bit_length() - 1)
    top.submodules += core, crossbar, LiteDRAMAXI2Native(axi, crossbar.get_port())
    inputs: dict[str, Any] = {}
    outputs: dict[str, Any] = {}
    for pin in MemoryPort(DATA_BITS).channels().members:
        channel = pin[:2] if pin.startswith("a") else pin[0]
        from_master = (channel in ("b", "r")) == pin.endswith("ready")
        (inputs if from_master else outputs)[pin] = getattr(getattr(axi, channel), pin.removeprefix(channel))
    dfi, reads = core.dfi.p0, Signal(READ_LATENCY)
    top.sync += reads.eq(Cat(dfi.rddata_en, reads))
    top.comb += dfi.rddata_valid.eq(reads[-1])
    outputs |= {pin: getattr(dfi, pin) for pin in ("ras_n", "cas_n", "we_n", "wrdata", "wrdata_en", "wrdata_mask")}
    return verilog_of(top, name, inputs | {"rddata": dfi.rddata}, outputs | {"a": dfi.address, "ba": dfi.bank})
