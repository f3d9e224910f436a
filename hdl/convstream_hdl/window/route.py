"""The ways through a window generator: an engine, and the width converters and FIFOs around it."""

from dataclasses import dataclass

from ..cost import Parts, Plan
from ..streams import FifoPlan, RepackPlan
from .ring_plan import RingPlan
from .sliding_plan import SlidingPlan


@dataclass(frozen=True)
class Route(Plan):
    """One way from input to output: repack -> FIFO -> engine -> wiring -> FIFO -> repack."""

    before: RepackPlan
    """From the input's beats to the engine's words."""
    engine: RingPlan | SlidingPlan
    after: tuple[RepackPlan, ...]
    """From the engine's beats to the output's, in one step or two."""
    cycles: int
    """The cycles that a frame takes."""
    in_fifo: int = 0
    out_fifo: int = 0
    """The beats that each FIFO holds, or zero where there is none."""

    def parts(self) -> Parts:
        yield from (self.before, self.engine, *self.after)
        for lanes, depth in (self.before.lanes, self.in_fifo), (self.after[0].in_lanes, self.out_fifo):
            if depth:
                yield FifoPlan(lanes * self.engine.element.bits, depth)

    @property
    def area(self) -> int:
        """A rough size in bits of logic, to choose among routes that are fast enough.

        Each bit that leaves the engine has about two registers, as has each bit of a RAM's ports. A stored bit
        counts as 1 / 128 of one.
        """
        registers = self.after[0].in_lanes * self.engine.element.bits
        memory = sum(width * (2 + depth // 128) for width, depth in self.memories)
        return 2 * registers + memory + self.engine.mirror_bits + sum(plan.area for plan in (self.before, *self.after))

    @property
    def widest(self) -> int:
        """The bits of the widest signal."""
        return max(self.engine.widest, *(plan.widest for plan in (self.before, *self.after)))
