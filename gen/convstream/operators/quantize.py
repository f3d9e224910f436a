"""Changes between floats and integers, and from one scale to another."""

from typing import Any

from ..reference import requantize
from .core import rules
from .core.layer import require
from .core.lite import ELEMENTS, LiteNode
from .core.lookup import lookup
from .core.onnx import OnnxNode, element_of
from .core.registry import lite_operator, onnx_operator


@lite_operator("QUANTIZE", "DEQUANTIZE")
def _lite_quantize(node: LiteNode) -> Any:
    """The reader quantizes real values by itself. From integers to integers, LiteRT uses a fixed-point multiplier."""
    if not node.on_integers or node.inputs[0].type not in ELEMENTS:
        return node.real()
    (x, given), wanted = node.operand(), node.output.quantization
    table = requantize(given.values - given.zero, rules.twice_rounded(given.scale / wanted.scale, wanted))
    return lookup(node.builder, x, table, wanted.type)


def dtype_name(code: int) -> str:
    """NumPy's name for one of ONNX's numbered types."""
    from onnx.helper import tensor_dtype_to_np_dtype  # only needed while a file is read

    return tensor_dtype_to_np_dtype(code).name


@onnx_operator("QuantizeLinear")
def _onnx_quantize(
    node: OnnxNode,
    x: Any,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    saturate: int = 1,
    output_dtype: int = 0,
    block_size: int = 0,
) -> Any:
    """`saturate` concerns 8-bit floats alone."""
    require(not block_size, "scales in blocks")
    return node.quantize(x, scale, zero, element_of(dtype_name(output_dtype) if output_dtype else "uint8"))


@onnx_operator("DequantizeLinear")
def _onnx_dequantize(
    node: OnnxNode, x: Any, scale: Any, zero: Any = None, *, axis: int = 1, block_size: int = 0
) -> Any:
    require(not block_size, "scales in blocks")
    return node.dequantize(x, scale, zero, axis)
