"""What a plan costs. Plans form a tree: each one yields its parts, and every total comes from walking them.

    @dataclass(frozen=True)
    class FifoPlan(Plan):
        width: int
        depth: int

        def parts(self) -> Parts:
            yield Memory("FIFOs", self.width, self.depth)
            yield Logic.CONTROL, 1
            yield Logic.COUNTER, 2 * self.depth.bit_length()

A plan's `parts` sits beside the code that sizes its hardware, so that there is no second description to drift.
Nothing here depends on the chip: `convstream.estimate` prices a Cost in LUTs, flip-flops, block RAMs and DSPs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property
from typing import NamedTuple


class Logic(StrEnum):
    """The kinds of logic that plans count. Each family has fitted prices for one unit of each kind."""

    ADDER = auto()
    """Bits of adders that have a register behind them."""
    ACCUMULATOR = auto()
    """Bits of accumulators."""
    MULTIPLIER = auto()
    """Partial product bits of multipliers that get no DSP."""
    MUX = auto()
    """Bits of two-way multiplexers."""
    SHIFTER = auto()
    """Bits of two-way multiplexers in the barrel shifters of repackers."""
    TRANSFORM_MUX = auto()
    """Bits of two-way multiplexers beside the adders of Winograd's transforms, whose LUTs may absorb them."""
    LIMB = auto()
    """Bits of a product that is too wide for one DSP, for each DSP past the first."""
    MASK = auto()
    """Bits that can be replaced by a constant."""
    COMPARE = auto()
    """Bits compared with a constant."""
    COUNTER = auto()
    """Bits of loop counters."""
    POINTER = auto()
    """Bits of ring buffer pointers, which are also added and compared."""
    CONTROL = auto()
    """Blocks with a handshake."""
    ROM = auto()
    """Different columns of ROMs that are built from LUTs."""
    DEEP_ROM = auto()
    """Different columns of ROMs that are built from LUTs, for each 16 rows past the first."""
    LUT_RAM = auto()
    """LUTs that serve as RAM."""
    SHIFT_REGISTER = auto()
    """Bits of weights outside block RAM, whose registers Xilinx synthesis packs into LUTs."""
    REGISTER = auto()
    """Registered bits that no other kind counts."""
    DSP_REGISTER = auto()
    """Bits of registers around inferred multipliers."""


class Memory(NamedTuple):
    """One `Ram` of `depth` words of `width` bits."""

    purpose: str
    """What it holds, as users are told: "weights", "line buffers", "FIFOs" or "tables", for example."""
    width: int
    depth: int
    rom: bool = False
    """Whether its contents are constants. Synthesis builds far larger ROMs than RAMs from logic."""


class Multipliers(NamedTuple):
    """Multipliers that take `dsps` DSP blocks in all."""

    dsps: int
    products: int = 0
    """How many of the products are plain `a * b`, which synthesis builds from logic if they are very narrow."""
    a_bits: int = 0
    b_bits: int = 0
    """The widths of those products' signed operands."""
    constant: bool = False
    """Whether each `b` is a constant."""
    in_logic: int = 0
    """For an adder graph, which takes no DSP: how many DSPs its LUTs are worth."""


class Plan:
    """The base of every plan. A subclass is immutable, and says what it is made of in `parts`."""

    def parts(self) -> "Parts":
        """Yield child plans, memories, multipliers and (kind of logic, amount) pairs. None stands for no child."""
        raise NotImplementedError(f"{type(self).__name__} does not say what it is made of")

    @cached_property
    def cost(self) -> "Cost":
        """The parts of this plan and of all plans below it, added up."""
        return Cost.of(self.parts())

    @property
    def memories(self) -> list[tuple[int, int]]:
        """The width and the depth of each RAM and ROM."""
        return [(memory.width, memory.depth) for memory in self.cost.memories]

    @property
    def multipliers(self) -> int:
        """The DSP blocks that the hardware asks for."""
        return sum(each.dsps for each in self.cost.multipliers)

    @property
    def multipliers_in_logic(self) -> int:
        """What its adder graphs are worth in DSPs. A budget of multipliers alone counts these, to bound the LUTs."""
        return sum(each.in_logic for each in self.cost.multipliers)


Part = Plan | Memory | Multipliers | tuple[Logic, float] | None
Parts = Iterator[Part]


@dataclass
class Cost:
    """Everything that some hardware is made of."""

    memories: list[Memory] = field(default_factory=list)
    multipliers: list[Multipliers] = field(default_factory=list)
    logic: dict[Logic, float] = field(default_factory=dict)

    @classmethod
    def of(cls, parts: Iterable[Part]) -> "Cost":
        """Add up `parts`. A child plan keeps its own total, so a plan that many parents share is walked once."""
        total = cls()
        logic = total.logic
        for part in parts:
            if isinstance(part, Memory):
                total.memories.append(part)
            elif isinstance(part, Multipliers):
                total.multipliers.append(part)
            elif isinstance(part, Plan):
                total.memories += part.cost.memories
                total.multipliers += part.cost.multipliers
                for kind, amount in part.cost.logic.items():
                    logic[kind] = logic.get(kind, 0) + amount
            elif part is not None:
                kind, amount = part
                logic[kind] = logic.get(kind, 0) + amount
        return total
