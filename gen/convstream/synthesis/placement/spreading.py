"""Global placement: wires pull the cells together, and crowding pushes them apart.

Cells are treated as electric charges on a chip that bears the opposite charge, so that the field carries them from
crowded tiles to empty ones (Lu et al., "ePlace", ACM TODAES 20(2), 2015). LUTs and flip-flops each have a field of
their own. Block RAMs and DSPs are few, and are drawn to the sites that suit them best as a whole. The push starts
weak and grows, so the design unfolds slowly from the middle of the chip.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn, idctn
from scipy.optimize import linear_sum_assignment

from convstream_boards.families.fabric import FLIP_FLOP, LUT, TILE_SLOTS

from .problem import Points, Problem

STEPS = 1200
_PUSH = 2e-4, 5.0
"""The force on a cell for each tile that it has to move, at the first step and at the last. A wire pulls with 1."""
_SLACK = 6.0, 0.7
"""A wire of fewer tiles than this pulls like a spring, and a longer one evenly. At the first step and at the last."""
_MOMENTUM = 0.95
_STRIDE = 0.6
"""The share that a step takes of the way to where the forces would balance, if all else stood still."""
_DENSITY = 0.86
"""The share of the slots that a small design fills. Denser logic is hard to route."""
_BLOCK_CHARGE = 30
"""A block RAM or a DSP is pushed as hard as this many LUTs. A harder push would fix its site too early."""
_BLOCKS_SETTLE = 0.75
"""The share of the steps after which the blocks stay on their sites, and the logic settles around them."""
RETIMING = 10
"""The steps from one timing analysis, and one choice of the blocks' sites, to the next."""
_TIMING_SHARE = 0.25
"""The slow paths together pull this much, as a share of the pull of all wires. More would stretch the rest too far."""
_NEAR_NS = 0.8
"""A path that is this much faster than another pulls e times less."""
_MEMORY = 0.9
"""The share of its pull that a wire keeps at each analysis, so that a path that was mended stays so."""


class _Field:
    """The charges of one layer. Fillers, which have no wires, take up the room that is to stay free."""

    def __init__(self, problem: Problem, layer: int, random: np.random.Generator) -> None:
        self.cells, self.shape = np.flatnonzero(problem.logic.layers == layer), tuple(problem.shape)
        tiles = np.array(problem.fabric.logic_tiles).T
        footprints = problem.footprints[self.cells]
        spare = max(0, _DENSITY * TILE_SLOTS * tiles.shape[1] - footprints.sum())
        self.fillers = tiles[:, random.integers(tiles.shape[1], size=int(spare / 2))].astype(float)
        self.fillers += random.uniform(-0.5, 0.5, self.fillers.shape)
        self.charges = np.concatenate([footprints, np.full(self.fillers.shape[1], 2.0)])
        self.charges *= tiles.shape[1] / self.charges.sum()
        self.supply = np.zeros(self.shape)
        self.supply[*tiles] = 1
        # Poisson's equation on the grid is a division for each cosine wave.
        across, down = (2 - 2 * np.cos(np.pi * np.arange(size) / size) for size in self.shape)
        self.stiffness = across[:, None] + down
        self.stiffness[0, 0] = np.inf

    def moves(self, cell_points: Points) -> tuple[Points, NDArray[np.float64]]:
        """The way that each cell has to go for the layer to be even, and how crowded it is. The fillers take a step."""
        points = np.concatenate([cell_points.take(self.cells, axis=1), self.fillers], axis=1)
        points = points.clip(0, np.array(self.shape)[:, None] - 1.001)
        corner = points.astype(np.intp)
        (right, below), rows = points - corner, self.shape[1]
        first = corner[0] * rows + corner[1]
        # Each charge is shared among the four tiles around it.
        shares = [(first + 1, (1 - right) * below), (first + rows, right * (1 - below))]
        shares += [(first, (1 - right) * (1 - below)), (first + rows + 1, right * below)]
        demand = np.sum([np.bincount(tile, share * self.charges, self.supply.size) for tile, share in shares], axis=0)
        potential = idctn(dctn(demand.reshape(self.shape) - self.supply) / self.stiffness)
        down, across, here, beyond = (potential.ravel()[tile] for tile, _ in shares)
        slopes = [(1 - below) * (across - here) + below * (beyond - down)]
        slopes.append((1 - right) * (down - here) + right * (beyond - across))
        moves, crowding, own = -np.array(slopes), np.maximum(1, demand[first]), len(self.cells)
        self.fillers = points[:, own:] + (moves / np.sqrt(crowding))[:, own:].clip(-1, 1) / 2
        return moves[:, :own], crowding[:own]


def spread(problem: Problem, random: np.random.Generator, report: Callable[[], None]) -> Points:
    """A place for each thing. The blocks lie on their sites, and the logic is about evenly spread."""
    groups, things = problem.logic.groups, problem.logic.groups[-1] + 1
    points = problem.shape[:, None] / 2 + random.normal(0, 0.5, (2, things))
    speeds, targets = np.zeros_like(points), points.copy()
    targets[:, problem.movable :] = problem.fixed
    fields = [_Field(problem, layer, random) for layer in (LUT, FLIP_FLOP)]
    ends = groups[problem.sources].astype(np.intp), groups[problem.sinks].astype(np.intp)
    between, urgency = ends[0] != ends[1], np.zeros(len(problem.wires))
    blocks = slice(len(problem.logic.lengths), problem.movable)

    for step in range(STEPS):
        push, slack = (first * (last / first) ** (step / STEPS) for first, last in (_PUSH, _SLACK))
        settled = step >= _BLOCKS_SETTLE * STEPS
        held = slice(blocks.start if settled else blocks.stop, None)
        points[:, held], speeds[:, held] = targets[:, held], 0
        ahead = points + _MOMENTUM * speeds
        cell_points = problem.cell_points(ahead)
        spans = problem.spans(cell_points)
        if step % RETIMING == 0:
            through = problem.timing(spans)[1]
            pulls = np.exp((through - through.max()) / _NEAR_NS) * between
            urgency += (1 - _MEMORY) * (pulls * (_TIMING_SHARE * problem.weights.sum() / pulls.sum()) - urgency)
            weights = (problem.weights + urgency) * between
            for kind, own in () if settled else problem.blocks.items():
                targets[:, own] = _nearest_sites(ahead[:, own], np.array(list(problem.fabric.sites[kind])).T)
            report()

        springs = weights / np.sqrt(spans * spans + slack * slack)
        forces, stiffness = np.zeros_like(points), np.full_like(points, 1e-9)
        for axis, (spring, span) in enumerate(zip(springs, spans, strict=True)):
            forces[axis] = np.bincount(ends[1], spring * span, things) - np.bincount(ends[0], spring * span, things)
            stiffness[axis] += np.bincount(ends[0], spring, things) + np.bincount(ends[1], spring, things)
        for field in fields:
            moves, crowding = field.moves(cell_points)
            owners = groups[field.cells]
            forces += push * np.array([np.bincount(owners, move, things) for move in moves])
            stiffness += push * np.bincount(owners, crowding, things)
        forces[:, blocks] += push * _BLOCK_CHARGE * (targets - ahead)[:, blocks]
        stiffness[:, blocks] += push * _BLOCK_CHARGE
        moved = (ahead + _STRIDE * forces / stiffness).clip(0, problem.shape[:, None] - 1)
        points, speeds = moved, moved - points
    points[:, blocks.start :] = targets[:, blocks.start :]
    return points


def _nearest_sites(points: Points, sites: Points) -> Points:
    """A site for each point, such that the squares of their distances add up to the least."""
    _, chosen = linear_sum_assignment(((points[:, :, None] - sites[:, None]) ** 2).sum(axis=0))
    return sites[:, chosen]
