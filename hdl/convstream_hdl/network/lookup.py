"""Any function of single elements, from tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth import Cat, Value

from ..cells import Pipeline, Ram, Timed, rom
from ..cost import Logic, Parts
from ..params import IntType
from .elementwise import TABLE_TIME, ElementwiseNode, Integers, by_bits, table_parts


@dataclass(frozen=True, eq=False, kw_only=True)
class LookupNode(ElementwiseNode):
    """y = tables[choice][x], where each table starts at the least value of x, and `choices` repeat along the frame.

    Each lane has a ROM with just the tables that its own elements use. If there are several, as for a function that
    differs by channel, a small ROM ahead of it gives the upper bits of the address.
    """

    tables: Integers
    """A row for each table, with a result for each value of the input's type."""
    choices: Integers
    """The row that each element uses."""

    @cached_property
    def _lanes(self) -> tuple[list[Integers], Integers]:
        """The contents of each lane's ROM, and for each beat which of its tables each lane uses."""
        lanes = [np.unique(column, return_inverse=True) for column in self.by_beat(self.choices).T]
        contents = [by_bits(self.tables[used], self.inputs[0].type) for used, _ in lanes]
        return contents, np.stack([which for _, which in lanes], axis=1)

    @property
    def _choice_type(self) -> IntType:
        return IntType(int(self._lanes[1].max()).bit_length(), False)

    @property
    def latency(self) -> int:
        return TABLE_TIME + (Ram.LATENCY if self._choice_type.bits else 0)

    def parts(self) -> Parts:
        yield from super().parts()
        contents, choices = self._lanes
        for table in contents:
            yield from table_parts(table, self.output.type)
        if self._choice_type.bits:
            yield from table_parts(choices, self._choice_type)
            yield Logic.COUNTER, len(choices).bit_length()
            yield Logic.REGISTER, Ram.LATENCY * self.output.lanes * self.inputs[0].type.bits

    def calculate(self, pipe: Pipeline, operands: Sequence[Sequence[Timed]], taken: Value) -> list[Timed]:
        contents, choices = self._lanes
        addresses = [x.value.as_unsigned() for x in operands[0]]
        if self._choice_type.bits:
            chosen = self.beat_constants(pipe.m, "choices", choices, self._choice_type, taken)
            addresses = [Cat(pipe.at(x, each.time), each.value) for x, each in zip(operands[0], chosen, strict=True)]
        return [
            Timed(rom(pipe.m, f"table{lane}", table, self.output.type, address, self.family)[0], self.latency)
            for lane, (table, address) in enumerate(zip(contents, addresses, strict=True))
        ]
