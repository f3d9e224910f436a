"""The multiply-accumulate (MAC) array."""

from .array import MacArray
from .plan import MacPlan
from .schemes import PRODUCTS

__all__ = ["PRODUCTS", "MacArray", "MacPlan"]
