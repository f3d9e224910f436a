"""Sending users' own data through a design."""

from .evaluating import Evaluation, evaluate
from .sending import Run, run

__all__ = ["Evaluation", "Run", "evaluate", "run"]
