"""A model as one ONNX file."""

from polytome.export.checking import Check, export_onnx

__all__ = ["Check", "export_onnx"]
