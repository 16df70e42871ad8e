"""ONNX to ONNX passes. Each changes an onnx_ir model in place."""
