"""How far a stream runs behind another, when both move at an even pace with the same period."""

from dataclasses import dataclass

from ..params import Axis, Geometry
from ..window import WindowPlan
from ..window.sliding_plan import SlidingPlan


@dataclass(frozen=True)
class Lag:
    """In frames. The data cannot come sooner than `least`, and the hardware can keep a lag of at most `most`."""

    least: float = 0
    most: float = 0

    def __add__(self, other: "Lag") -> "Lag":
        return Lag(self.least + other.least, self.most + other.most)

    def __sub__(self, other: "Lag") -> "Lag":
        return Lag(self.least - other.most, self.most - other.least)

    def either(self, other: "Lag") -> "Lag":
        """The lag of a stream that is made of parts of both."""
        return Lag(min(self.least, other.least), max(self.most, other.most))

    def later(self, other: "Lag") -> "Lag":
        """The lag of a stream that waits for both."""
        return Lag(max(self.least, other.least), max(self.most, other.most))


def _axes(geometry: Geometry) -> list[tuple[Axis, int, int]]:
    """Each axis, with the steps along it that make an input frame and an output frame."""
    rows, columns = geometry.rows, geometry.columns
    return [(rows, rows.size, rows.out), (columns, rows.size * columns.size, geometry.windows)]


def _lead(axis: Axis, taken: int, given: int, tap: int, out: int) -> float:
    return (out * axis.stride + tap * axis.dilation - axis.before) / taken - out / given


def data_lag(geometry: Geometry) -> float:
    """No pixel leaves before the last pixel that it depends on has begun to arrive."""
    lag = -1 / geometry.windows
    for axis, taken, given in _axes(geometry):
        ends = [(tap, out) for tap in range(axis.ksize) if (span := axis.inside(tap)) for out in (span[0], span[-1])]
        lag += max((_lead(axis, taken, given, tap, out) for tap, out in ends), default=-1)
    return lag


def window_lag(plan: WindowPlan) -> float:
    """A lag at which every window is whole before it is due.

    The sliding engine counts taps in the padding too, since at an even pace the next rows take their place.
    """
    engine = plan.route.engine
    if isinstance(engine, SlidingPlan):
        drift = engine.unevenness(of_input=True) / engine.taken + engine.unevenness(of_input=False) / engine.given
        return drift + (engine.lookahead + 2) / (engine.height * engine.width)
    axes = _axes(plan.geometry)
    leads = [
        max(_lead(axis, taken, given, axis.ksize - 1, out) for out in (0, axis.out - 1)) for axis, taken, given in axes
    ]
    # Mirrored padding may copy a pixel from beyond the window's last tap.
    leads += [(axis.reach[-1] - axis.offset(axis.ksize - 1)) / taken for axis, taken, _ in axes]
    return max(0, sum(leads)) + 2 / axes[1][1]


def window_intake(plan: WindowPlan) -> int:
    """The beats of FIFO ahead of a window generator that let it take an even input.

    A ring needs none. The sliding engine takes no input during its idle steps, or while a window waits.
    """
    engine = plan.route.engine
    if not isinstance(engine, SlidingPlan):
        return 0
    return (engine.unevenness(of_input=True) + 2) * -(-engine.word // plan.input.lanes)
