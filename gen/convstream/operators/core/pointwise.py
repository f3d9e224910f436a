"""Float functions of single elements. Any chain of them that starts from one tensor becomes one table."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convstream_hdl import ConvstreamError

from .builder import Move, View
from .hosted import Hosted, call
from .layer import Integers, require
from .lookup import FIRST, check_entries, distinct_pairs, lookup
from .quantization import Quantization
from .values import Real, constant, is_constant, on_host, real

Floats = NDArray[np.float32]
Curves = Callable[[Floats], Floats]
"""Takes a row of inputs, and gives a row of results for each of several functions."""

_TABLE_BITS = range(12, 17)
"""The widths tried for a table's input where the model has no quantizer: from 16 inputs for each 8-bit result up."""
_PROBES = 1 << 12
"""A function of an unquantized tensor is tried at this many points, to find its range."""


class Mapped(Real):
    """A function of each element of the tensor `root`.

    Constants can make the function differ from element to element. `curves` computes each distinct function, and
    `choices`, which broadcasts over the tensor, says which one applies where.
    """

    def __init__(self, root: Real, curves: Curves, choices: Integers) -> None:
        self.root, self.curves, self.choices = root, curves, choices
        given = root.finest(_TABLE_BITS[0])
        check_entries(int(choices.max()) + 1, given.type)
        results = curves(given.real(given.values))
        finite = results[np.isfinite(results)]
        require(finite.size, "it has no finite result")
        bounds = float(finite.min()), float(finite.max())
        super().__init__(root.builder, self._build, bounds, _exact(given, results) if root.exact else None)

    def _build(self, wanted: Quantization) -> View:
        given = self.root.exact or self._input_for(wanted)
        return lookup(self.builder, self.root.quantized(given), self._tables(given, wanted), wanted.type, self.choices)

    def _tables(self, given: Quantization, wanted: Quantization) -> Integers:
        return wanted.integers(self.curves(given.real(given.values)), self.builder.ties)

    def _input_for(self, wanted: Quantization) -> Quantization:
        """A quantization for a root that has none, so fine that its rounding moves no result by more than a step.

        It only has to span the inputs at which the result still changes, since saturating beyond them does no harm.
        """
        low, high = self.root.bounds
        for _ in range(2):  # the second pass looks more closely at the range that the first one found
            probes = np.linspace(low, high, _PROBES, dtype=np.float32)
            changes = np.flatnonzero(np.diff(wanted.integers(self.curves(probes))).any(axis=0))
            low, high = (probes[changes[0]], probes[changes[-1] + 1]) if len(changes) else (low, high)
        # A result of more than 8 bits is not the model's own. It has up to 8 more, below the steps that count.
        step = 1 << min(max(0, wanted.type.bits - 8), 8)
        for bits in _TABLE_BITS:
            given = Quantization.spanning(float(low), float(high), bits)
            check_entries(int(self.choices.max()) + 1, given.type)
            if np.abs(np.diff(self._tables(given, wanted))).max() <= step:
                return given
        raise ConvstreamError("it is too steep for a table unless its input is quantized")

    def moved(self, move: Move) -> Real:
        choices = self.choices if self.choices.size == 1 else move(np.broadcast_to(self.choices, self.shape))
        result, hosted = Mapped(self.root.moved(move), self.curves, choices), self.on_host
        result.on_host = (lambda: hosted().moved(move)) if hosted else None
        return result

    def absorb(self, function: str, operands: Sequence[Any]) -> None:
        """Nothing: a further function joins the table."""


def _exact(given: Quantization, results: Floats) -> Quantization | None:
    """A quantization that holds all `results`: that of their inputs, as after a ReLU, or a multiple of it."""
    scales = [given.scale, abs(float(results[0, 1]) - float(results[0, 0])) / given.scale]
    scales[1] = given.scale * float(f"{scales[1]:.4g}")  # the difference of two floats has lost some digits
    for scale in scales:
        if np.isfinite(scale) and scale > 0:
            candidate = Quantization(scale, given.zero, given.type)
            if np.allclose(candidate.real(candidate.integers(results)), results, rtol=1e-6, atol=0):
                return candidate
    return None


def _as_curves(value: Any) -> tuple[Curves, Integers]:
    """Any operand as functions of the root, and the choice among them."""
    if isinstance(value, Mapped):
        return value.curves, value.choices
    if isinstance(value, Real):
        return lambda inputs: inputs[None], FIRST
    distinct, choices = np.unique(value, return_inverse=True)
    return lambda _: distinct[:, None], choices.reshape(value.shape) if len(distinct) > 1 else FIRST


def _mapped(function: str, operands: Sequence[Any], root: Real) -> Mapped:
    """There is a new curve for each combination of the operands' curves that occurs."""
    parts = [_as_curves(each) for each in operands]
    choices, rows = FIRST, []
    for _, own in parts:
        earlier, latest, choices = distinct_pairs(choices, own)
        rows = [*(each[earlier] for each in rows), latest]
    last: list[Floats] = []

    def curves(inputs: Floats) -> Floats:
        # Several later steps may read this one. Without remembering, a chain of such forks takes exponential time.
        if not last or not np.array_equal(last[0], inputs):
            arguments = [part(inputs)[chosen] for (part, _), chosen in zip(parts, rows, strict=True)]
            last[:] = inputs, call(function, arguments)
        return last[1]

    return Mapped(root, curves, choices)


def root_of(value: Real) -> Real:
    """The tensor that `value` is a pointwise function of, which may be itself."""
    return value.root if isinstance(value, Mapped) else value


def pointwise(function: str, operands: Sequence[Any], layer: Callable[..., Real | None] | None = None) -> Any:
    """The host function of that name, on each element of float tensors and constants that broadcast.

    It is done by the first of these that can: the layer that gives the tensor; the operator's own hardware, which
    `layer(*operands)` builds; a table; the host.
    """
    operands = [constant(each, "input").astype(np.float32) if is_constant(each) else each for each in operands]
    if all(map(is_constant, operands)):
        return call(function, operands)

    def hosted(cause: str = "") -> Hosted:
        return Hosted(function, tuple(map(on_host, operands)), cause)

    if any(isinstance(each, Hosted) for each in operands):
        return hosted()
    tensors = [real(each) for each in operands if not is_constant(each)]
    shape = np.broadcast_shapes(*(each.shape for each in operands))
    try:
        if len(tensors) == 1:
            require(np.prod(shape) == np.prod(tensors[0].shape), "its constant is larger than its input")
            if shape != tensors[0].shape:
                reshaped = tensors[0].moved(lambda places: places.reshape(shape))
                return pointwise(function, [reshaped if each is tensors[0] else each for each in operands], layer)
            if absorbed := tensors[0].absorb(function, operands):
                absorbed.on_host = hosted if tensors[0].on_host else None
                return absorbed
        result = layer(*operands) if layer else None
        if result is None:
            require(len({root_of(each) for each in tensors}) == 1, "both of its inputs are computed")
            result = _mapped(function, operands, root_of(tensors[0]))
    except ConvstreamError as error:
        return hosted(str(error))
    result.on_host = hosted
    return result
