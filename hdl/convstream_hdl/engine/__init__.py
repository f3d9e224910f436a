"""The engine: one core that runs any network, layer by layer, from a program and weights in external memory."""

from .core import Engine
from .plan import EnginePlan

__all__ = ["Engine", "EnginePlan"]
