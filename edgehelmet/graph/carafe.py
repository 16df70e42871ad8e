"""The CARAFE node and its lowering to standard ops.

The node takes features [N, C, H, W] and logits [N, 100, H, W], as edgehelmet.models.carafe.reassemble does. Left as
it is, it is the plugin lowering: TensorRT's parser finds the plugin by its type and attributes.
"""

import numpy as np
import onnx_ir as ir
from numpy.lib.stride_tricks import sliding_window_view

from edgehelmet.carafe import ATTRIBUTES, DOMAIN, OP_TYPE, TAPS, WINDOW
from edgehelmet.graph.edit import Editor, inputs_of, tidy
from edgehelmet.shapes import Shape


def carafe_node(edit: Editor, features: ir.Value, logits: ir.Value, **attributes: int) -> ir.Value:
    return edit.op(OP_TYPE, features, logits, domain=DOMAIN, **ATTRIBUTES, **attributes)


def lower_to_ops(model: ir.Model, shape: Shape) -> None:
    """Gather each pixel's window, and mix it with one small matrix product. Any batch size fits the result."""
    edit = Editor(model)
    for node in edit.find(OP_TYPE):
        features, logits = inputs_of(node)
        channels, stride = (node.attributes[name].as_int() for name in ("channels", "stride"))
        height, width = shape.height // stride, shape.width // stride
        pixel_ids = np.pad(
            np.arange(height * width, dtype=np.int32).reshape(height, width), WINDOW // 2, constant_values=-1
        )
        window_ids = sliding_window_view(pixel_ids, (WINDOW, WINDOW)).reshape(height * width, TAPS)

        pixels = edit.reshape(edit.op("Transpose", features, perm=[0, 2, 3, 1]), -1, height * width, channels)
        windows = edit.op("Gather", pixels, window_ids.clip(0), axis=1)
        weights = edit.op("Softmax", edit.reshape(logits, -1, TAPS, 4, height * width), axis=1)
        # Zeroing the taps beyond the border is cheaper than padding the features.
        weights = edit.op("Mul", weights, (window_ids.T[None, :, None] >= 0).astype(np.float32))
        mixed = edit.op("MatMul", edit.op("Transpose", weights, perm=[0, 3, 2, 1]), windows)
        rows = edit.op("Transpose", edit.reshape(mixed, -1, width, 2, 2 * channels), perm=[0, 2, 1, 3])
        upsampled = edit.op("Transpose", edit.reshape(rows, -1, 2 * height, 2 * width, channels), perm=[0, 3, 1, 2])
        node.outputs[0].replace_all_uses_with(upsampled)
    tidy(model)
