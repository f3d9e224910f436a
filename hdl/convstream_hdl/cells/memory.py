"""A RAM with a registered output, and tables of constants in one."""

from typing import Any

import numpy as np
from amaranth import Const, Module, Signal, Value
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from ..params import IntType
from ..params.packing import pack_rows, row_integers
from .family import Family


class Ram(wiring.Component):
    """One write port and one read port.

    `r_data` follows `r_addr` by LATENCY cycles in which `r_en` is high, and holds otherwise. Reading the
    word that is being written gives an undefined value. `contents` makes it a ROM: rows from `pack_rows`.
    A platform with a `get_memory` method supplies the portable memory in its own way.
    """

    LATENCY = 2

    w_en: Signal
    w_addr: Signal
    w_data: Signal
    r_en: Signal
    r_addr: Signal
    r_data: Signal

    def __init__(self, *, width: int, depth: int, family: Family, contents: NDArray[np.uint64] | None = None) -> None:
        self.width, self.depth, self.family, self.contents = width, depth, family, contents
        self.in_logic = family.keeps_in_logic(width, depth, rom=contents is not None)
        address = range(max(depth, 2))
        super().__init__(
            {
                "w_en": In(1),
                "w_addr": In(address),
                "w_data": In(width),
                "r_en": In(1, init=1),
                "r_addr": In(address),
                "r_data": Out(width),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        rom = self.contents is not None
        if not self.in_logic and self.family.cells.placed_block_rams(self.width, self.depth, rom=rom):
            return self.family.block_ram(self)
        m = Module()
        word = Signal(self.width)
        if hasattr(platform, "get_memory"):
            m.submodules.memory = platform.get_memory(self, word)
        else:
            init = [] if self.contents is None else row_integers(self.contents)
            words: Any = memory.Memory(shape=self.width, depth=self.depth, init=init)
            m.submodules.memory = words
            read = words.read_port()
            m.d.comb += [read.en.eq(self.r_en), read.addr.eq(self.r_addr), word.eq(read.data)]
            if self.contents is None:
                write = words.write_port()
                m.d.comb += [write.en.eq(self.w_en), write.addr.eq(self.w_addr), write.data.eq(self.w_data)]
        held = Signal(self.width, reset_less=True)
        with m.If(self.r_en):
            m.d.sync += held.eq(word)
        m.d.comb += self.r_data.eq(held)
        return m


def lanes_of(word: Value, element: IntType) -> list[Value]:
    """Return the elements that are packed in `word`, from the low bits up."""
    fields = [word[start : start + element.bits] for start in range(0, len(word), element.bits)]
    return [field.as_signed() if element.signed else field for field in fields]


def rom(
    m: Module, name: str, table: NDArray[np.int64], element: IntType, address: Value, family: Family
) -> list[Value]:
    """The row of `table` at `address`, Ram.LATENCY cycles later. A table of equal rows is constants."""
    if (table == table[0]).all():
        return [Const(int(value), element.shape) for value in table[0]]
    depth, lanes = table.shape
    contents = pack_rows(table, element.bits)
    m.submodules[name] = ram = Ram(width=lanes * element.bits, depth=depth, family=family, contents=contents)
    m.d.comb += ram.r_addr.eq(address)
    return lanes_of(ram.r_data, element)
