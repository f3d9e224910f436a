"""Frozen parameter classes shared by every block."""

from .axis import PAD_MODES, Axis
from .framing import Framing, ceil_div, divisors
from .geometry import Geometry
from .integers import IntType

__all__ = ["PAD_MODES", "Axis", "Framing", "Geometry", "IntType", "ceil_div", "divisors"]
