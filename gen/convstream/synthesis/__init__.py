"""Size, clock and critical path, from Yosys and nextpnr."""

from .flow import Sources, measure
from .folder import synth
from .report import PathStep, Route, SynthReport

__all__ = ["PathStep", "Route", "Sources", "SynthReport", "measure", "synth"]
