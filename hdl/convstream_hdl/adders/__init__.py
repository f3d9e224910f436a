"""Products with constant weights, from shifts and adders alone."""

from .graph import AdderGraph, Range
from .search import adder_graph

__all__ = ["AdderGraph", "Range", "adder_graph"]
