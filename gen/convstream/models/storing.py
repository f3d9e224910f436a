"""A graph as JSON values and two integer arrays, so that a generated folder needs no model file."""

from dataclasses import fields, is_dataclass
from math import prod
from typing import Any

import numpy as np

from convstream_hdl import ConvstreamError, Geometry, IntType, Requantization

from ..operators.core.hosted import Step
from ..operators.core.layer import Integers, Tensor
from ..operators.core.registry import LAYERS
from .ends import End, Ends, Quantization, Result
from .graph import Graph
from .origin import Origin
from .upgrading import upgraded

_KINDS: dict[str, type] = {
    kind.__name__: kind for kind in (Graph, Tensor, Ends, End, Result, Step, Quantization, IntType)
}
_KINDS |= {kind.__name__: kind for kind in (Geometry, Requantization, Origin)}


def _keywords(value: Any) -> dict[str, Any]:
    """The keywords that build `value` again. A rule's numbers for each filter become arrays."""
    if isinstance(value, Requantization):
        per_filter = {
            name: each for name, each in value.options().items() if isinstance(getattr(value, name, 0), tuple)
        }
        arrays = {name: np.array(each if len(set(each)) > 1 else each[:1]) for name, each in per_filter.items()}
        return value.options() | arrays
    if isinstance(value, Geometry):
        return value.options()
    return {field.name: getattr(value, field.name) for field in fields(value)}


def stored(graph: Graph) -> dict[str, Any]:
    """The keywords of `restored`.

    Arrays of bytes go into `weights`, and all others into `constants`, so that each file can have a narrow type. A
    float is kept as the bits of a float32.
    """
    parts: dict[str, list[Integers]] = {name: [np.zeros(1, np.int64)] for name in ("weights", "constants")}
    lengths = dict.fromkeys(parts, 1)

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            real = value.dtype.kind == "f"
            numbers = (value.astype(np.float32).view(np.int32) if real else value).astype(np.int64).ravel()
            name = "weights" if np.array_equal(numbers, numbers.astype(np.int8)) else "constants"
            entry = {"kind": name, "start": lengths[name], "shape": list(value.shape)}
            parts[name].append(numbers)
            lengths[name] += len(numbers)
            return entry | ({"real": True} if real else {})
        if is_dataclass(value):
            return {"kind": type(value).__name__} | {key: encode(each) for key, each in _keywords(value).items()}
        if isinstance(value, tuple | list):
            return [encode(each) for each in value]
        return value.item() if isinstance(value, np.generic) else value

    return {"graph": encode(graph)} | {name: np.concatenate(arrays) for name, arrays in parts.items()}


def restored(graph: dict[str, Any], weights: Integers, constants: Integers) -> Graph:
    """The graph that `stored` was given, by this release or an earlier one."""
    arrays, kinds = {"weights": weights, "constants": constants}, _KINDS | LAYERS

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        if (kind := value["kind"]) in arrays:
            part = arrays[kind][value["start"] :][: prod(value["shape"])].reshape(value["shape"])
            return part.astype(np.int32).view(np.float32) if value.get("real") else part.astype(np.int64)
        if kind not in kinds:
            raise ConvstreamError(f"it holds a layer of the unknown kind {kind!r}")
        return kinds[kind](**{key: decode(each) for key, each in value.items() if key != "kind"})

    return decode(graph if "outputs" in graph else upgraded(graph))
