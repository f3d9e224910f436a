"""Sending users' own data through a design."""

from .sending import Run, run

__all__ = ["Run", "run"]
