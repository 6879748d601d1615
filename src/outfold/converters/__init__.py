"""Conversion of a model to SQL and ONNX."""
