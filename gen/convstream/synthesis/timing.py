"""The clock that a routed design really allows: the router's figure, less what the router leaves out.

nextpnr checks no cell's own highest clock, and has wrong or no delays for some families' DSPs. The family
knows both. Paths that touch such cells are timed again here, from the router's SDF file of all wire and cell delays.
"""

from collections.abc import Mapping
from pathlib import Path

from convstream_boards.families.vendor import ClockLimit, RegisteredDelays, VendorFamily

from .names import Module
from .paths import Paths
from .sdf import CellDelays, Delays, read_sdf

CRITICAL_PATH = "the critical path"
SDF = "delays.sdf"
"""The file, in Standard Delay Format, to which the router writes its delays."""
_CLOCK = "CLK"
"""The clock pin of a cell whose delays are corrected."""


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
    """The longest path that starts or ends at a cell of a `corrected` type, in ns, or 0 if there is none."""
    cells, wires = read_sdf(sdf)
    real = {name: corrected[cell.kind] for name, cell in cells.items() if cell.kind in corrected}
    arcs: dict[str, set[tuple[str, str, float]]] = {name: set() for name in real}
    setups: dict[str, set[tuple[str, str, float]]] = {name: set() for name in real}
    for (source, output), (sink, pin) in wires:
        if source in real:
            arcs[source].add((_CLOCK, output, real[source].clock_to_output))
        if sink in real:
            setups[sink].add((pin, _CLOCK, real[sink].setup))
    replaced = {name: CellDelays("", tuple(arcs[name]), tuple(setups[name] or [("", _CLOCK, 0)])) for name in real}
    paths = Paths(Delays({**cells, **replaced}, wires))
    touching = [source[0] in real or sink[0] in real for source, sink in paths.wires]
    return float(paths.through(paths.wire_ns)[touching].max(initial=0))
