"""Quantizing float ONNX models and Darknet networks, so that they can be compiled like any quantized model."""
