"""The window generator, which is im2col on the fly, and the reordering buffer that shares its ring."""

from .address import ZeroPadAddressUnit
from .generator import WindowGenerator
from .plan import WindowPlan
from .reorder import Reorder, ReorderPlan
from .walk import Walk

__all__ = ["Reorder", "ReorderPlan", "Walk", "WindowGenerator", "WindowPlan", "ZeroPadAddressUnit"]
