"""An engine in a LiteX SoC, on a port of its own to the SoC's LiteDRAM: `python litex_engine.py FOLDER [OUTPUT]`.

FOLDER is from `convstream compile MODEL --architecture engine --memory-bits 16`. This writes the SoC's Verilog and its
registers' addresses to OUTPUT. To stay short, the SoC has no CPU, LiteX's platform for simulation, and LiteDRAM's model
of an SDRAM. In your own, call `add_engine` after `add_sdram`.

Software copies the image to the SDRAM, writes its offset there to `engine_base`, and watches `engine_status`.
"""

import json
import sys
from pathlib import Path

from litedram.frontend.axi import LiteDRAMAXI2Native, LiteDRAMAXIPort
from litedram.modules import MT48LC16M16
from litedram.phy.model import SDRAMPHYModel
from litex.build.generic_platform import Pins
from litex.build.io import CRG
from litex.build.sim import SimPlatform
from litex.gen import LiteXModule
from litex.soc.integration.export import get_csr_csv
from litex.soc.integration.soc_core import SoCMini
from litex.soc.interconnect import stream
from litex.soc.interconnect.csr import CSRStatus, CSRStorage
from migen import ClockSignal, Instance, ResetSignal

ADDRESS_FIELDS = ("id", "addr", "len", "size", "burst", "lock", "cache", "prot", "valid")
FROM_ENGINE = {"aw": ADDRESS_FIELDS, "w": ("data", "strb", "last", "valid"), "ar": ADDRESS_FIELDS}
TO_ENGINE = {"b": ("id", "resp", "valid"), "r": ("id", "data", "resp", "last", "valid")}


class Engine(LiteXModule):
    """A generated engine, with its bus as `axi`, its input as `sink`, and its first output as `source`."""

    def __init__(self, platform, folder):
        manifest = json.loads((folder / "manifest.json").read_text())
        self.axi = axi = LiteDRAMAXIPort(data_width=manifest["memory"]["data_bits"], address_width=32)
        self.sink, self.source = stream.Endpoint([("data", 8)]), stream.Endpoint([("data", 8)])
        self.base = CSRStorage(32, name="base")
        self.status = CSRStatus(3, name="status")
        bus = {}
        for channels, payload, ready in (FROM_ENGINE, "o", "i"), (TO_ENGINE, "i", "o"):
            for name, fields in channels.items():
                channel = getattr(axi, name)
                bus |= {f"{payload}_m_axi_{name}{field}": getattr(channel, field) for field in fields}
                bus[f"{ready}_m_axi_{name}ready"] = channel.ready
        self.specials += Instance(
            manifest["top"],
            i_clk=ClockSignal(),
            i_rst=ResetSignal(),
            i_memory_base=self.base.storage,
            o_status=self.status.status,
            i_s_axis_tdata=self.sink.data,
            i_s_axis_tvalid=self.sink.valid,
            o_s_axis_tready=self.sink.ready,
            o_m_axis_tdata=self.source.data,
            o_m_axis_tvalid=self.source.valid,
            i_m_axis_tready=self.source.ready,
            o_m_axis_tlast=self.source.last,
            **{f"i_m_axis_{number}_tready": 1 for number in range(1, manifest["memory"]["output_streams"])},
            **bus,
        )
        for name in manifest["files"]:
            platform.add_source(str(folder / name))


def add_engine(soc, folder):
    """Add `soc.engine`. Its addresses count from the SDRAM's start, and it bypasses the SoC's cache."""
    soc.engine = engine = Engine(soc.platform, Path(folder).resolve())
    soc.engine_port = LiteDRAMAXI2Native(engine.axi, soc.sdram.crossbar.get_port(data_width=engine.axi.data_width))


def main(folder, output="litex_build"):
    hertz, platform = 50_000_000, SimPlatform("SIM", [("sys_clk", 0, Pins(1))])
    soc = SoCMini(platform, hertz)
    soc.crg = CRG(platform.request("sys_clk"))
    chip = MT48LC16M16(hertz, "1:1")
    soc.sdram_phy = SDRAMPHYModel(chip, data_width=16, clk_freq=hertz)
    soc.add_sdram("sdram", phy=soc.sdram_phy, module=chip, l2_cache_size=0, with_soc_interconnect=False)
    add_engine(soc, folder)
    soc.finalize()
    Path(output).mkdir(parents=True, exist_ok=True)
    Path(output, "soc.v").write_text(platform.get_verilog(soc, name="soc").main_source)
    Path(output, "csr.csv").write_text(get_csr_csv(soc.csr_regions, soc.constants, soc.mem_regions))
    print(f"Wrote the SoC to {output}")


if __name__ == "__main__":
    main(*sys.argv[1:])
