"""What the blocks ask of an FPGA: multipliers, memories and pipeline registers."""

from .family import GENERIC, Family, portable_cells
from .memory import Ram, rom
from .pipeline import Pipeline, Timed, delayed

__all__ = ["GENERIC", "Family", "Pipeline", "Ram", "Timed", "delayed", "portable_cells", "rom"]
