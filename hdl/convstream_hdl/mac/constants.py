"""Weights that are known while a layer is planned."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Constants:
    """An array that compares and hashes by its contents, so that it can be a field of a plan."""

    values: NDArray[np.int64]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constants) and np.array_equal(self.values, other.values)

    def __hash__(self) -> int:
        return hash(self.values.tobytes())

    @cached_property
    def needing_multipliers(self) -> int:
        """How many of the weights are neither zero nor a power of two, of either sign."""
        sizes = np.abs(self.values)
        return int(np.count_nonzero(sizes & sizes - 1))


def odd_part(weight: int) -> int:
    """`weight` without its factors of two, which are mere wiring. If that is 0, 1 or -1, it needs no multiplier."""
    return weight and weight // (weight & -weight)
