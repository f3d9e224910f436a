"""A chip's logic as convstream's placer sees it.

Logic lies in rows of tiles. A tile has TILE_SLOTS slots side by side, each with room for one LUT and one flip-flop,
and neighbouring slots pair up as a slice. Block RAMs and DSPs have sites of their own.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

TILE_SLOTS = 8
SLICE_SLOTS = 2
LUT, FLIP_FLOP = 0, 1
"""The two layers of a slot."""

Cells = dict[str, dict[str, Any]]
"""The cells of a netlist that nextpnr has packed, by name, in Yosys's JSON format."""
Tile = tuple[int, int]
"""A column and a row."""


class Member(NamedTuple):
    """A LUT or a flip-flop, `offset` slots to the right of its group's first."""

    name: str | None
    """None stands for a place that has to stay empty."""
    layer: int
    offset: int
    tile_controls: Hashable = None
    """What all flip-flops in a tile must have in common, such as their clock."""
    slice_controls: Hashable = None
    """What both flip-flops in a slice must have in common."""


class Group(NamedTuple):
    """Cells that dedicated wires hold together, such as a carry chain. Its first slot is a multiple of `alignment`."""

    members: list[Member]
    alignment: int


class Fabric(ABC):
    """The sites of one chip, and the rules for filling them."""

    logic_tiles: list[Tile]
    sites: Mapping[str, Mapping[Tile, str]]
    """For each type of cell that is no logic, the name of its site in each tile that has one."""
    dedicated_pins: frozenset[str]
    """The inputs that are reached within a group, by a wire that takes no time."""

    @abstractmethod
    def trim(self, module: dict[str, Any]) -> None:
        """Rewrite a module as it comes from Yosys, so that it takes less room and shorter wires."""

    @abstractmethod
    def pack_options(self, options: list[str]) -> list[str]:
        """nextpnr's `options` for a whole run, changed so that it stops after packing."""

    @abstractmethod
    def prepare(self, cells: Cells) -> bool:
        """Rewrite packed cells so that they are easier to route. The result says whether the rules cover them all."""

    @abstractmethod
    def groups(self, cells: Cells) -> list[Group]:
        """Every LUT and flip-flop, each in one group."""

    @abstractmethod
    def fixed_tile(self, cell: dict[str, Any]) -> Tile | None:
        """The place of a cell that has one already, such as a pin."""

    @abstractmethod
    def wire_ns(self, columns: NDArray[np.floating], rows: NDArray[np.floating]) -> NDArray[np.floating]:
        """The usual delay of a routed wire that spans so many columns and rows."""

    @abstractmethod
    def bind(self, cells: Cells, slots: Mapping[str, tuple[int, int]], sites: Mapping[str, str]) -> None:
        """Mark every cell with its place. `slots` holds a slot, counted from the chip's edge, and a row."""
