"""FPGA families. To add one, subclass `VendorFamily` in a new module here, and list it in FAMILIES."""

from convstream_hdl.cells import GENERIC, Family
from convstream_hdl.errors import check_choice

from .ecp5 import Ecp5
from .gowin import Gowin
from .ice40 import Ice40
from .vendor import VendorFamily
from .xilinx import Xilinx

FAMILIES: dict[str, Family] = {family.name: family for family in (GENERIC, Ecp5(), Ice40(), Gowin(), Xilinx())}
VENDOR_FAMILIES = {name: family for name, family in FAMILIES.items() if isinstance(family, VendorFamily)}
"""Every family but the generic one, which stands for no particular vendor."""

MEASURED_ON = VENDOR_FAMILIES[Ecp5.name]
"""A generic design is estimated and synthesized for this family, unless a board or an option names another."""
NETLIST_CHECKED_ON = VENDOR_FAMILIES[Ice40.name]
"""A generic design's netlist is simulated for this family, since Yosys has a model of every one of its cells."""


def family_for(target: str) -> Family:
    """The family that the option `target` names."""
    return FAMILIES[check_choice("target", target, FAMILIES)]


def vendor_family(family: str | Family, for_generic: VendorFamily = MEASURED_ON) -> VendorFamily:
    """The family of real chips on which a design for `family` is estimated and measured."""
    family = FAMILIES[check_choice("family", family, FAMILIES)] if not isinstance(family, Family) else family
    return family if isinstance(family, VendorFamily) else for_generic


__all__ = ["FAMILIES", "VENDOR_FAMILIES", "VendorFamily", "family_for", "vendor_family"]
