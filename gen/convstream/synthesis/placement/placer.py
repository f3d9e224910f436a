"""The placer's steps, in order."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from convstream_boards.families.fabric import Cells, Fabric

from ..sdf import Delays
from . import annealing, spreading
from .problem import Problem
from .slots import legalize

STEPS = spreading.STEPS // spreading.RETIMING + annealing.ROUNDS
"""How often `place` reports."""


def place(cells: Cells, delays: Delays, fabric: Fabric, seed: int, report: Callable[[], None]) -> bool:
    """Mark each of the packed `cells` with its site. The result is false if they do not fit, or break the rules."""
    counts = Counter(cell["type"] for cell in cells.values())
    if not fabric.prepare(cells) or any(counts[kind] > len(sites) for kind, sites in fabric.sites.items()):
        return False
    problem, random = Problem(cells, delays, fabric), np.random.default_rng(seed)
    if not problem.fits:
        return False
    points = spreading.spread(problem, random, report)
    if (slots := legalize(problem, points)) is None:
        return False
    annealing.anneal(problem, slots, random, report)

    in_logic = problem.logic.starts[-1]
    places = zip(problem.names[:in_logic], slots.places.tolist(), strict=False)
    blocks = iter(problem.names[in_logic:])
    sites = {
        str(next(blocks)): fabric.sites[kind][column, row]
        for kind, own in problem.blocks.items()
        for column, row in points[:, own].round().astype(int).T.tolist()
    }
    fabric.bind(cells, {name: (slot, row) for name, (slot, row) in places if name}, sites)
    return True
