"""Opening a float model: an ONNX file, or Darknet's cfg with its weights."""

from collections.abc import Sequence
from pathlib import Path

import onnx
from numpy.typing import ArrayLike
from onnx import ModelProto

from convstream_hdl import ConvstreamError

from ..darknet.to_onnx import to_onnx
from ..datasets import open_data_set
from ..files import ArraySource, PathLike, reading
from ..models.host import Normalization
from .calibration import Calibration
from .quantizer import quantize

_QUANTIZERS = ("BipolarQuant", "DequantizeLinear", "DynamicQuantizeLinear", "IntQuant", "Quant", "QuantizeLinear")
"""A model with any of these operators, ONNX's or QONNX's, is not a float one."""


def is_darknet(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".cfg"


def quantized_model(
    path: PathLike,
    *,
    weights: PathLike | None,
    calibrate: ArraySource | None,
    mean: ArrayLike | None,
    std: ArrayLike | None,
    until: Sequence[str],
) -> tuple[ModelProto, str]:
    """Quantize the float model at `path`, up to any tensors in `until`. Also return a sentence on how that was done."""
    normalization = Normalization.given(mean, std)
    if is_darknet(path):
        if normalization:
            raise ConvstreamError("a Darknet network takes values from 0 to 1, so it has no mean and std")
        if weights is not None and calibrate is None:
            raise ConvstreamError("Darknet's weights are floats: give calibrate, a folder of typical pictures")
        model = to_onnx(path, weights)
    else:
        model = _float_onnx(path)
    shape = _fix_batch(model, path)
    if calibrate is None:
        calibration, basis = Calibration.noise(shape), "noise"
    else:
        data = open_data_set(calibrate)
        if data.array is None or (is_darknet(path) and data.array.dtype.kind != "f"):
            normalization = normalization or Normalization.between(0, 1)
        calibration = Calibration(data, shape, normalization)
        basis = f"{len(data):,} {'picture' if data.array is None else 'frame'}(s)"
        if normalization:
            basis += ", taken as {:.4g} to {:.4g}".format(*normalization.real_range())
        if (
            is_darknet(path)
            and not normalization
            and data.array is not None
            and not 0 <= data.array.min() <= data.array.max() <= 1
        ):
            raise ConvstreamError(
                f"the data runs from {data.array.min():.4g} to {data.array.max():.4g}, but Darknet takes 0 to 1"
            )
    note = f"Quantized by ONNX Runtime to 8 bits, on {basis}."
    if is_darknet(path) and weights is None:
        note = f"No weights were given, so these are random (seed 0) and the results mean nothing. {note}"
    return quantize(_cut(model, until, path), calibration), note


def _float_onnx(path: PathLike) -> ModelProto:
    with reading(path, "a float ONNX model"):
        model = onnx.load(Path(path), format="protobuf")
        if not model.graph.node or not model.opset_import:
            raise ValueError("it holds no graph")
    if any(node.op_type in _QUANTIZERS or node.op_type.startswith("QLinear") for node in model.graph.node):
        raise ConvstreamError(f"{path} is already quantized: compile it without calibrate")
    return model


def _fix_batch(model: ModelProto, path: PathLike) -> tuple[int, ...]:
    """Leave the model one input, with a batch of one frame, and return the shape of that frame."""
    constants = {each.name for each in model.graph.initializer}
    inputs = [entry for entry in model.graph.input if entry.name not in constants]  # old exporters list weights too
    if len(inputs) != 1 or inputs[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        raise ConvstreamError(f"{path} must have one input, of 32-bit floats, to be calibrated")
    sizes = [size.dim_value for size in inputs[0].type.tensor_type.shape.dim]
    if len(sizes) < 2 or sizes[0] > 1 or min(sizes[1:]) < 1:
        raise ConvstreamError(
            f"{path} must take a batch of one frame of a fixed size: export it so, "
            "or set the size with python -m onnxruntime.tools.make_dynamic_shape_fixed"
        )
    inputs[0].type.tensor_type.shape.dim[0].dim_value = 1
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, onnx.IR_VERSION_2019_1_22)  # from which weights need not be inputs
    return tuple(sizes[1:])


def _cut(model: ModelProto, until: Sequence[str], path: PathLike) -> ModelProto:
    """Cut a model ahead of its quantization, which would rename or fold away the tensors."""
    if not until:
        return model
    if unknown := set(until) - {name for node in model.graph.node for name in node.output}:
        raise ConvstreamError(f"{path} has no tensor named {', '.join(map(repr, sorted(unknown)))}")
    with reading(path, "a float ONNX model"):
        extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model))
        return extractor.extract_model([model.graph.input[0].name], list(until))
