"""Reading the delays of cells and wires from the file, in Standard Delay Format, that nextpnr writes."""

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

_SLOWEST = r"\([-\d]+:[-\d]+:([-\d]+)\)"
"""A delay is (least:typical:most), in picoseconds."""
_CELL = re.compile(r'"(\w+)"\)\s*\(INSTANCE (\S+)\)')
_WIRE = re.compile(rf"\(INTERCONNECT (\S+)/(\S+) (\S+)/(\S+) {_SLOWEST} {_SLOWEST}")
_ARC = re.compile(rf"\(IOPATH (\S+) (\S+) {_SLOWEST} {_SLOWEST}")
_SETUP = re.compile(rf"\(SETUPHOLD \(\w+ (\S+)\) \(\w+ (\S+)\) {_SLOWEST}")

Pin = tuple[str, str]
"""The names of a cell and of one of its ports."""


class CellDelays(NamedTuple):
    """The delays within one cell, in ns."""

    kind: str
    arcs: tuple[tuple[str, str, float], ...]
    """From an input, or a clock, to an output."""
    setups: tuple[tuple[str, str, float], ...]
    """How long an input must be steady ahead of a clock."""


class Delays(NamedTuple):
    """The delays of a whole design, in ns."""

    cells: Mapping[str, CellDelays]
    wires: Mapping[tuple[Pin, Pin], float]
    """From a driver to one of its sinks."""


def read_sdf(text: str) -> Delays:
    """The slowest delays that `text` gives."""

    @cache  # most cells are like many others
    def within(kind: str, body: str) -> CellDelays:
        arcs = [(source, sink, max(map(int, delays)) / 1000) for source, sink, *delays in _ARC.findall(body)]
        setups = {(pin, clock): int(delay) / 1000 for pin, clock, delay in _SETUP.findall(body)}
        return CellDelays(kind, tuple(arcs), tuple((*pins, ns) for pins, ns in setups.items()))

    text = text.replace("\\", "")
    cells = {
        head[2]: within(head[1], part[head.end() :]) for part in text.split("(CELLTYPE ") if (head := _CELL.match(part))
    }
    wires = {((a, out), (b, into)): max(int(up), int(down)) / 1000 for a, out, b, into, up, down in _WIRE.findall(text)}
    return Delays(cells, wires)
