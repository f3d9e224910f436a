"""Quantizing a float ONNX model with ONNX Runtime's own static quantizer."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_static
from onnxruntime.quantization.shape_inference import quant_pre_process

from convstream_hdl import ConvstreamError

from .calibration import Calibration

_LEAST_OPSET = 13
"""The first in which weights can have a scale for each filter."""
_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_DECODING = ("Concat", "Exp", "Gather", "LogSoftmax", "Slice", "Softmax", "Split")
"""After the last weights, one of these starts the decoding of results, such as a detector's boxes.

Such steps mix values of very different sizes, as pixels beside probabilities, which one 8-bit scale would ruin.
"""


class _Reader(CalibrationDataReader):
    def __init__(self, name: str, calibration: Calibration) -> None:
        self._feeds = ({name: frame} for frame in calibration.frames())

    def get_next(self) -> Any:
        return next(self._feeds, None)


def quantize(model: ModelProto, calibration: Calibration) -> ModelProto:
    """Return the model in QDQ form: int8 activations over the ranges that they reach, and int8 weights by filter."""
    name = model.graph.input[0].name
    # Without this, a Transpose of the input would stay in float, and the range below would have no quantizer.
    options: dict[str, Any] = {"ForceQuantizeNoInputCheck": True}
    if calibration.normalization:  # later pictures may be darker or brighter than any of these
        low, high = np.array(calibration.normalization.real_range(), np.float32)
        options["TensorQuantOverrides"] = {name: [{"rmin": low, "rmax": high}]}
    with TemporaryDirectory() as scratch, _library_failures():
        plain, simplified, quantized = (Path(scratch, f"{step}.onnx") for step in ("plain", "simplified", "quantized"))
        onnx.save(_with_least_opset(model), plain)
        quant_pre_process(plain, simplified, skip_symbolic_shape=True)  # folds batch normalization and constants
        model = onnx.load(simplified)
        for index, node in enumerate(
            model.graph.node
        ):  # the quantizer knows nodes by name, which ONNX does not require
            node.name = f"{node.name or node.op_type}_{index}"
        onnx.save(model, simplified)
        quantize_static(
            simplified,
            quantized,
            _Reader(name, calibration),
            quant_format=QuantFormat.QDQ,
            per_channel=True,
            nodes_to_exclude=_decoding_nodes(model),
            extra_options=options,
        )
        return _with_leaky_fused(onnx.load(quantized))


@contextmanager
def _library_failures() -> Iterator[None]:
    """Turn the quantizer's errors into one line, and hide its advice, which is about running the model on a CPU."""
    hidden = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    except ConvstreamError:
        raise
    except Exception as error:
        raise ConvstreamError(f"ONNX Runtime cannot quantize the model: {' '.join(str(error).split())[:300]}") from None
    finally:
        logging.disable(hidden)


def _with_least_opset(model: ModelProto) -> ModelProto:
    opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    return model if opset >= _LEAST_OPSET else onnx.version_converter.convert_version(model, _LEAST_OPSET)


def _decoding_nodes(model: ModelProto) -> list[str]:
    """Name the nodes that decode results. They stay in float, for the host. ONNX lists nodes in the order of use."""
    feeds_weights: set[str] = set()
    for node in reversed(model.graph.node):
        if node.op_type in _WEIGHTED or not feeds_weights.isdisjoint(node.output):
            feeds_weights.update(node.input)
    decoded: set[str] = set()
    names = []
    for node in model.graph.node:
        if not decoded.isdisjoint(node.input) or (node.op_type in _DECODING and feeds_weights.isdisjoint(node.output)):
            decoded.update(node.output)
            names.append(node.name)
    return names


def _with_leaky_fused(model: ModelProto) -> ModelProto:
    """Drop the quantizer between a layer and its leaky ReLU, as ONNX Runtime itself does only for a plain ReLU.

    That quantizer spends most of its steps on negative values that are about to shrink. Without it the layer's own
    requantizer applies the slope, which rounds once and needs no table.
    """
    makers = {name: node for node in model.graph.node for name in node.output}
    for node in model.graph.node:
        if node.op_type == "LeakyRelu" and (dequantizer := makers.get(node.input[0])):
            quantizer = makers.get(dequantizer.input[0]) if dequantizer.op_type == "DequantizeLinear" else None
            if quantizer and (layer := makers.get(quantizer.input[0])) and layer.op_type in _WEIGHTED:
                readers = [each for each in model.graph.node if node.input[0] in each.input]
                if readers == [node] and node.input[0] not in (output.name for output in model.graph.output):
                    node.input[0] = layer.output[0]
                    model.graph.node.remove(quantizer)
                    model.graph.node.remove(dequantizer)
    return model
