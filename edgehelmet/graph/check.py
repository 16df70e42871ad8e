"""The mistakes in a Q/DQ graph that TensorRT builds without a word, into an engine that is wrong or slow."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from edgehelmet.graph.edit import array_of, inputs_of
from edgehelmet.graph.qdq import MIN_SCALE

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"


def qdq_mistakes(model: ir.Model) -> list[str]:
    dtype = model.graph.inputs[0].dtype
    assert dtype is not None
    return [f"{node.name} {mistake}" for node in model.graph for mistake in _mistakes(node, dtype)]


def _mistakes(node: ir.Node, dtype: ir.DataType) -> Iterator[str]:
    inputs = inputs_of(node)
    dequantized = [_made_by(value, DEQUANTIZE) for value in inputs]
    if node.op_type in (QUANTIZE, DEQUANTIZE):
        yield from _of_scale(node, dtype)
    elif node.op_type == "Conv":
        if dequantized[1] and not dequantized[0]:
            yield "has INT8 weights and a float input, so it runs in float"
        if any(dequantized[2:]):
            yield "has a quantized bias"
    elif node.op_type in ("Sigmoid", "HardSwish") and dequantized[0]:
        yield "has a quantized input, which splits a SiLU or its like from the convolution"
    elif node.op_type == "Concat":
        around = [*filter(None, dequantized), *(each for each in node.successors() if each.op_type == QUANTIZE)]
        if any(dequantized) and len({array_of(inputs_of(each)[1]).item() for each in around}) > 1:
            yield "joins tensors of different scales, each of which costs a reformat"
    elif node.op_type == "Add" and all(dequantized) and all(_only_adds(each) for each in dequantized if each):
        yield "has both sides quantized for it alone, so it cannot fuse into a convolution"


def _of_scale(node: ir.Node, dtype: ir.DataType) -> Iterator[str]:
    source, scale, zero = inputs_of(node)
    if zero.dtype != ir.DataType.INT8 or array_of(zero).any():
        yield "has a zero point that is not an int8 0"
    if scale.dtype != dtype or not (np.isfinite(array_of(scale)) & (array_of(scale) >= MIN_SCALE)).all():
        yield f"has a scale that is no positive, normal {dtype}"
    if source.is_initializer():
        if array_of(scale).shape != array_of(source).shape[:1] or node.attributes.get_int("axis", 1) != 0:
            yield "does not scale its weights by output channel"
    elif array_of(scale).ndim:
        yield "scales an activation by channel"
    if node.outputs[0].is_graph_output():
        yield "quantizes an output of the network"


def _made_by(value: ir.Value, op_type: str) -> ir.Node | None:
    producer = value.producer()
    return producer if producer and producer.op_type == op_type else None


def _only_adds(node: ir.Node) -> bool:
    return all(reader.op_type == "Add" for reader in node.successors())
