"""Winograd's F(2x2, 3x3), which gets 36 multiply-accumulates from 16 products, exactly."""

from .plan import Winograd

__all__ = ["Winograd"]
