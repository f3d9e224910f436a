"""Resources from a plan alone, and the choice of a plan for a board or a frame rate."""

from .budget import Budget
from .model import estimate

__all__ = ["Budget", "estimate"]
