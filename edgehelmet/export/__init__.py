"""From a checkpoint, or another tool's ONNX file, to a model folder."""
