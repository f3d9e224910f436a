"""Amaranth platforms for boards that amaranth-boards lacks, with only the pins that the serial shell uses."""

# The type stubs for Amaranth give no types to a platform's attributes.
# mypy: disable-error-code="assignment, attr-defined"

import os
import subprocess
from typing import Any

from amaranth.build import Attrs, Clock, Pins, Resource
from amaranth.vendor import GowinPlatform
from amaranth_boards.resources import UARTResource


class TangNano20kPlatform(GowinPlatform):
    """Sipeed's Tang Nano 20K. Its UART is the one that the board's USB bridge serves."""

    part = "GW2AR-LV18QN88C8/I7"
    family = "GW2AR-18C"
    _chipdb_device = "GW2A-18C"  # the open tools know the die by this name, without the SDRAM in its package
    default_clk = "clk27"
    resources = (
        Resource("clk27", 0, Pins("4", dir="i"), Clock(27e6), Attrs(IO_TYPE="LVCMOS33")),
        UARTResource(0, rx="70", tx="69", attrs=Attrs(PULL_MODE="UP", IO_TYPE="LVCMOS33")),
    )
    connectors = ()

    def toolchain_program(self, products: Any, name: str, **_: Any) -> None:
        with products.extract(f"{name}.fs") as bitstream:
            subprocess.check_call([os.environ.get("OPENFPGALOADER", "openFPGALoader"), "-b", "tangnano20k", bitstream])
