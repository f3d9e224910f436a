"""Gowin LittleBee (GW1N) and Arora (GW2A)."""

# The class's tables are constants, which VendorFamily declares.
# ruff: noqa: RUF012

from ..resources import Resources
from .vendor import SHAPES_18K, RamCell, VendorFamily


class Gowin(VendorFamily):
    """Synthesis infers the multipliers and memories."""

    name = "gowin"

    typical_chip = Resources(luts=8640, flip_flops=6480, block_rams=26, dsps=20)  # GW1NR-9
    assumed_mhz = 27.0
    ram_cells = (RamCell(4, {16: 4}, luts=6), RamCell(128, SHAPES_18K, block_rams=1, enable_bits=9))
    narrowest_dsp = (4, 8)

    device = "Gowin GW1N"
    synth_command = "synth_gowin -nowidelut -setundef"
    cell_costs = {
        "luts": {"LUT?": 1, "ALU": 1, "RAM16S*": 6},
        "flip_flops": {"DFF*": 1},
        "block_rams": {"SP": 1, "SPX9": 1, "DP*B": 1, "SDP*B": 1, "pROM*": 1},
        "dsps": {"MULT9X9": 0.5, "MULT18X18": 1, "MULT36X36": 4},
    }
    router_resources = {"LUT4": "LUTs", "DFF": "flip-flops", "BSRAM": "block RAMs"}

    bitstream_suffix = "fs"

    def bitstream_commands(self, route: list[str], pack: list[str]) -> tuple[list[str], list[str]]:
        """Amaranth knows only the former router, nextpnr-gowin. Its successor takes two options in another form."""
        route = ["nextpnr-himbaechel-gowin", *route[1:]]
        for option in "family", "cst":
            place = route.index(f"--{option}")
            route[place : place + 2] = "--vopt", f"{option}={route[place + 1]}"
        return route, pack
