"""Counters, buffers and width converters for streams."""

from .align import FrameAligner
from .chain import Skid, Stage, chain, skid_parts
from .fifo import Fifo, FifoPlan, QueuePlan, ResultQueue
from .loops import Count, Loops, frame_end
from .repack import Repacker, RepackPlan

__all__ = [
    "Count",
    "Fifo",
    "FifoPlan",
    "FrameAligner",
    "Loops",
    "QueuePlan",
    "RepackPlan",
    "Repacker",
    "ResultQueue",
    "Skid",
    "Stage",
    "chain",
    "frame_end",
    "skid_parts",
]
