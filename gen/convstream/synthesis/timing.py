"""The clock that a routed design really allows: the router's figure, less what the router leaves out.

nextpnr checks no cell's own highest clock, and has wrong or no delays for some families' DSPs. The family
knows both. Paths that touch such cells are timed again here, from the router's SDF file of all wire and cell delays.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from graphlib import TopologicalSorter
from math import inf
from pathlib import Path

from convstream_boards.families.vendor import ClockLimit, RegisteredDelays, VendorFamily

from .names import Module

CRITICAL_PATH = "the critical path"
SDF = "delays.sdf"
"""The file, in Standard Delay Format, to which the router writes its delays."""

_SLOWEST = r"\([-\d]+:[-\d]+:([-\d]+)\)"
"""An SDF delay is (least:typical:most), in picoseconds."""
_CELL = re.compile(r'\(CELLTYPE "(\w+)"\)\s*\(INSTANCE (\S+)\)(.*?)(?=\(CELLTYPE|\Z)', re.S)
_WIRE = re.compile(rf"\(INTERCONNECT (\S+) (\S+) {_SLOWEST} {_SLOWEST}")
_ARC = re.compile(rf"\(IOPATH (\S+) (\S+) {_SLOWEST} {_SLOWEST}")
_SETUP = re.compile(rf"\(SETUPHOLD \(\w+ (\S+)\) \(\w+ (\S+)\) {_SLOWEST}")


def sdf_options(family: VendorFamily) -> list[str]:
    """What the router must be told, so that it writes what `least_limit` needs."""
    return ["--sdf", SDF] if family.registered_delays else []


def least_limit(router_mhz: float, family: VendorFamily, module: Module, folder: Path) -> ClockLimit:
    """The least of the router's clock, the limits of the netlist's cells, and the paths that are timed again.

    `folder` is where the router ran.
    """
    limits = [ClockLimit(router_mhz, CRITICAL_PATH), *filter(None, map(family.clock_limit, module["cells"].values()))]
    if family.registered_delays and (ns := longest_path((folder / SDF).read_text(), family.registered_delays)):
        limits.append(ClockLimit(round(1000 / ns, 2), f"a path of {ns:.2f} ns at a DSP, whose delays nextpnr lacks"))
    return min(limits, key=lambda limit: limit.mhz)


def longest_path(sdf: str, corrected: Mapping[str, RegisteredDelays]) -> float:
    """The longest path that starts or ends at a cell of a `corrected` type, in ns, or 0 if there is none.

    All other delays are the file's. The clock is taken to reach every register at once.
    """
    cells = _CELL.findall(sdf)
    special = {name: corrected[kind] for kind, name, _ in cells if kind in corrected}
    # A pin is "instance/pin". Each has the pins that lead to it, with the delay from them in ns.
    before: dict[str, list[tuple[str, float]]] = defaultdict(list)
    setups: dict[str, float] = {}
    clock_pins = {f"{name}/CLK" for name in special}
    for _, name, body in (cell for cell in cells if cell[1] not in special):
        for source, sink, *delays in _ARC.findall(body):
            before[f"{name}/{sink}"].append((f"{name}/{source}", max(map(int, delays)) / 1000))
        for pin, clock, delay in _SETUP.findall(body):
            setups[f"{name}/{pin}"] = int(delay) / 1000
            clock_pins.add(f"{name}/{clock}")
    for source, sink, *delays in _WIRE.findall(sdf):
        if sink not in clock_pins:
            before[sink].append((source, max(map(int, delays)) / 1000))

    # When each pin settles: counting paths from any register, and only those from a corrected cell.
    from_any: dict[str, float] = {}
    from_special: dict[str, float] = {}
    longest = 0.0
    for pin in TopologicalSorter({pin: [p for p, _ in sources] for pin, sources in before.items()}).static_order():
        own, sources = special.get(pin.rpartition("/")[0]), before.get(pin, [])
        start = own.clock_to_output if own and not sources else -inf
        from_special[pin] = max([start, *(from_special[source] + ns for source, ns in sources)])
        from_any[pin] = max([0 if pin in clock_pins else start, *(from_any[source] + ns for source, ns in sources)])
        if own and sources:
            longest = max(longest, from_any[pin] + own.setup)
        elif pin in setups:
            longest = max(longest, from_special[pin] + setups[pin])
    return longest
