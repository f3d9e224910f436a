"""The serial shell: what stands between a design's streams and a board's pins."""

from .shell import Shell
from .top import CORE_CLOCK, BoardTop
from .uart import bit_cycles

__all__ = ["CORE_CLOCK", "BoardTop", "Shell", "bit_cycles"]
