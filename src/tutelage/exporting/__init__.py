"""A policy as one ONNX file, written from our own layers and checked against Python."""
