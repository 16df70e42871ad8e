"""A detector as another tool would export it, so small that a whole calibration takes a moment."""

import numpy as np
import onnx_ir as ir

from edgehelmet.graph.edit import Editor, serialize

SIDE = 64
ANCHOR_SIZES = np.arange(10, 46, 2, dtype="f").reshape(3, 3, 2)


def small_yolov5(path, names="{0: 'Hardhat', 1: 'vest'}", growth=2.0):
    """An anchored detector of 64 px, with early YOLOv5's slicing stem and an attention step like YOLO11's."""
    images = ir.val("images", ir.DataType.FLOAT, [1, 3, SIDE, SIDE])
    model = ir.Model(ir.Graph([images], [], nodes=[], opset_imports={"": 12}, name="small"), ir_version=7)
    edit, rng = Editor(model), np.random.default_rng(0)

    def convolve(features, inputs, outputs, stride=1):
        kernels = rng.normal(0, 1.5 / stride / inputs**0.5, (outputs, inputs, stride, stride)).astype("f")
        return edit.op("Conv", features, kernels, np.full(outputs, 0.3, "f"), strides=[stride] * 2)

    halved = edit.op("Slice", images, *np.array([[0, 0], [2**62] * 2, [2, 3], [2, 2]]))
    features = convolve(halved, 3, 8, stride=2)
    tokens = edit.reshape(features, 1, 2, 4, 16 * 16)
    features = edit.op("Add", features, edit.reshape(edit.op("Softmax", tokens, axis=3), 1, 8, 16, 16))
    features = edit.op("Concat", *edit.node("Split", features, split=[4, 4], outputs=2, axis=1).outputs[::-1], axis=1)
    decoded = []
    for stride, sizes in zip((8, 16, 32), ANCHOR_SIZES, strict=True):
        features, cells = edit.op("LeakyRelu", convolve(features, 8, 8, stride=2)), SIDE // stride
        raw = edit.op("Transpose", edit.reshape(convolve(features, 8, 21), 1, 3, 7, cells, cells), perm=[0, 1, 3, 4, 2])
        xy, wh, scores = edit.node("Split", edit.op("Sigmoid", raw), split=[2, 2, 3], outputs=3, axis=4).outputs
        grid = np.stack(np.meshgrid(range(cells), range(cells)), axis=2).astype("f") - 0.5
        xy = edit.op("Mul", edit.op("Add", edit.op("Add", xy, xy), grid), np.float32(stride))
        wh = edit.op("Mul", edit.op("Pow", edit.op("Add", wh, wh), np.float32(growth)), sizes[:, None, None])
        decoded.append(edit.reshape(edit.op("Concat", xy, wh, scores, axis=4), 1, -1, 7))
    output = edit.op("Concat", *decoded, axis=1)
    output.type = images.type
    model.graph.outputs.append(output)
    model.metadata_props["names"] = names
    path.write_bytes(serialize(model))
    return path
