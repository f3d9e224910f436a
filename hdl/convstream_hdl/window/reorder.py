"""A buffer that gives the beats of each block of a stream in another order."""

from dataclasses import dataclass
from functools import cached_property

from ..cells import Family
from ..cost import Parts, Plan
from ..params import IntType
from ..streams import skid_parts
from .ring import RingWindow
from .ring_plan import RingPlan
from .walk import ReadOrder


@dataclass(frozen=True)
class _BlockOrder(ReadOrder):
    """Reads a block as a single window with no padding."""

    word: int
    nest: tuple[tuple[int, int], ...]

    @cached_property
    def loops(self) -> dict[str, tuple[int, int]]:
        return {f"loop{depth}": loop for depth, loop in enumerate(self.nest)}

    @cached_property
    def frame_words(self) -> int:
        return 1 + sum((count - 1) * stride for count, stride in self.nest)


@dataclass(frozen=True)
class ReorderPlan(Plan):
    """Takes block after block of beats, and reads each block by nested loops.

    With `loops=((3, 1), (2, 3))`, a block of beats 0 to 5 leaves transposed, as 0 3 1 4 2 5. A stride of zero
    repeats: `((2, 0), (3, 1))` gives 0 1 2 0 1 2. A block ends with the highest beat that the loops reach.
    """

    element: IntType
    lanes: int
    """The elements in a beat."""
    loops: tuple[tuple[int, int], ...]
    """The count of each loop and its stride in beats, with the outermost first."""
    skid: bool = False
    """Whether a skid buffer keeps `o.ready` from reaching the RAM and the counters."""

    @cached_property
    def ring(self) -> RingPlan:
        """The ring holds two blocks, so that one is written while the other is read."""
        return RingPlan(_BlockOrder(self.lanes, self.loops), self.element, purpose="reordering buffers")

    def parts(self) -> Parts:
        yield self.ring
        if self.skid:
            yield from skid_parts(self.ring.width)


class Reorder(RingWindow):
    """Carries out a ReorderPlan, at the rate of the busier of the streams `i` and `o`."""

    def __init__(self, plan: ReorderPlan, family: Family) -> None:
        super().__init__(plan.ring, family, skid=plan.skid)
