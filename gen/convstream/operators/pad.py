"""Padding rows and columns with a constant. It joins the window of the next layer where it can."""

from typing import Any

import numpy as np

from .core.builder import Builder, View, geometry_of
from .core.draw import Draw
from .core.layer import Integers, require
from .core.lite import LiteNode
from .core.onnx import OnnxNode
from .core.registry import lite_operator, onnx_operator, random_step
from .core.values import constant, rearranged
from .pool import max_pool


def pad(builder: Builder, x: View, pads: Integers, value: int, usual_axis: int) -> View:
    """Add a pad. `pads` has a (before, after) for each axis. The channels are on `usual_axis`, or at the other end."""
    require(pads.shape == (len(x.shape), 2) and (pads >= 0).all(), "negative pads")
    if not pads.any():
        return x
    axes = [axis for axis in (usual_axis, -usual_axis) if not pads[0].any() and not pads[axis].any()]
    axis = next((axis for axis in axes if builder.carries(x, axis)), None)
    require(axis is not None, "it pads the batch or the channels")
    assert axis is not None
    spatial = np.delete(pads, [0, axis], axis=0)
    sides = np.concatenate([np.zeros((2 - len(spatial), 2), np.int64), spatial]).T.ravel()
    return max_pool(builder, x, axis, geometry_of(x, axis, ksize=1, pad=sides), value)


def _padded(builder: Builder, x: Any, pads: Integers, value: float, usual_axis: int) -> Any:
    """Floats or integers, padded with a `value` of the same kind."""
    return rearranged(
        [x], lambda views, q: pad(builder, views[0], pads, int(q.integers(value)), usual_axis), introduced=[value]
    )


@lite_operator("PAD", "PADV2")
def _lite_pad(node: LiteNode) -> Any:
    x = node.unscaled() if node.on_integers else node.real()
    value = node.constant(2).item() if node.has(2) else node.output.quantization.zero if node.on_integers else 0
    return _padded(node.builder, x, node.constant(1, "INT32", "INT64"), value, -1)


@onnx_operator("Pad")
def _onnx_pad(
    node: OnnxNode,
    x: Any,
    amounts: Any = None,
    fill: Any = None,
    axes: Any = None,
    *,
    mode: str = "constant",
    pads: Any = None,
    value: float = 0,
) -> Any:
    """`pads` and `value` are attributes before opset 11, and the inputs `amounts` and `fill` from then on."""
    require(mode == "constant", f"mode {mode!r}")
    each = np.zeros((len(x.shape), 2), np.int64)
    each[slice(None) if axes is None else axes] = np.reshape(pads if amounts is None else amounts, (2, -1)).T
    return _padded(node.builder, x, each, value if fill is None else constant(fill, "value").item(), 1)


@random_step()
def _random_pad(draw: Draw, x: View, keep_shape: bool) -> View:
    return pad(draw.builder, x, np.pad(draw.numbers.integers(0, 3, (2, 2)), [(1, 1), (0, 0)]), draw.zero(x.type), -1)
