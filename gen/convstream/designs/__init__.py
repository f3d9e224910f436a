"""The kinds of hardware that can be generated. Each module has one kind's options, and its subclass of `Design`."""

from .base import KINDS, Design

__all__ = ["KINDS", "Design"]
