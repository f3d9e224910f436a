"""Settings that a processor changes between frames, through an AXI4-Lite port."""

from .controlled import Controlled, ControlPlan
from .registers import RegisterMap, Setting

__all__ = ["ControlPlan", "Controlled", "RegisterMap", "Setting"]
