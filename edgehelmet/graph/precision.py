"""FP16, for storage and for computing."""

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from edgehelmet.errors import ModelError
from edgehelmet.graph.edit import Editor, array_of, inputs_of, set_array, tidy


def pack_weights(model: ir.Model) -> None:
    """Store kernels in FP16 behind a Cast, as checkpoints do. The graph still computes in FP32."""
    edit = Editor(model)
    for node in edit.find("Conv"):
        node.replace_input_with(1, edit.op("Cast", _to_half(inputs_of(node)[1]), to=ir.DataType.FLOAT))
    tidy(model)


def unpack_weights(model: ir.Model) -> None:
    edit = Editor(model)
    for node in edit.find("Cast"):
        if (stored := inputs_of(node)[0]).is_initializer():
            node.outputs[0].replace_all_uses_with(edit.constant(array_of(stored).astype(np.float32)))
    tidy(model)


def to_fp16(model: ir.Model) -> None:
    """Type every float tensor FP16: input, outputs, weights and Q/DQ scales."""
    edit = Editor(model)
    for value in model.graph.initializers.values():
        is_resize_factor = any(node.op_type == "Resize" for node in value.consumers())  # ONNX has those in FP32 only
        if value.dtype == ir.DataType.FLOAT and not is_resize_factor:
            set_array(value, _to_half(value))
    for value in (*model.graph.inputs, *model.graph.outputs):
        value.dtype = ir.DataType.FLOAT16
    for node in edit.find("ReduceMean"):  # the sum over a glaring frame can overflow FP16
        node.replace_input_with(0, edit.op("Cast", node.inputs[0], to=ir.DataType.FLOAT))
        edit.follow(node.outputs[0], lambda mean: edit.op("Cast", mean, to=ir.DataType.FLOAT16))
    tidy(model)


def _to_half(value: ir.Value) -> NDArray[np.float16]:
    array = array_of(value)
    if np.abs(array).max() > np.finfo(np.float16).max:
        raise ModelError(f"The weights {value.name} are too large for FP16")
    return array.astype(np.float16)
