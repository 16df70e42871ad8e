import json

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from edgehelmet import Detections, Detector
from edgehelmet.backends.onnxruntime import open_session
from edgehelmet.data import Dataset
from edgehelmet.errors import DataError, ModelError
from edgehelmet.evaluation.evaluate import class_mapper
from edgehelmet.folder import GRAPH
from edgehelmet.graph.edit import Editor, serialize
from edgehelmet.locate import locate_model
from edgehelmet.quantize.calibrate import calibrate
from edgehelmet.runtime.letterbox import Placement, letterbox, network_input
from edgehelmet.shapes import Shape
from tests.conftest import ROOT, resource
from tests.oracles import assert_same_boxes, greedy_nms, share_matched

SIDE = 64
ANCHOR_SIZES = np.arange(10, 46, 2, dtype="f").reshape(3, 3, 2)


@pytest.fixture(scope="session")
def peer():
    return resource("EDGEHELMET_TEST_PEER", ROOT.parent / "shared/peer", "an exported YOLOv8n") / "yolov8n.onnx"


def their_boxes(path, image, shape, iou):
    """The file's own output, with NMS for each class."""
    rows = open_session(path.read_bytes()).run(None, {"images": network_input(letterbox(image, shape)[None])})[0][0]
    scores, rows = (rows[:, 4:5] * rows[:, 5:], rows) if len(rows) > rows.shape[1] else (rows.T[:, 4:], rows.T)
    rows, scores = rows[scores.max(1) > 0.25], scores[scores.max(1) > 0.25]
    xyxy = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
    kept = greedy_nms(xyxy + 1e3 * scores.argmax(1)[:, None], scores.max(1), iou)
    xyxy = Placement.fit(*image.shape[:2], shape).to_frame(xyxy)
    kept = [index for index in kept if (xyxy[index, 2:] > xyxy[index, :2]).all()]
    return Detections(xyxy[kept], scores.max(1)[kept], scores.argmax(1)[kept])


def small_yolov5(path, names="{0: 'Hardhat', 1: 'vest'}", growth=2.0):
    """An anchored detector of 64 px, with early YOLOv5's slicing stem and an attention step like YOLO11's."""
    images = ir.val("images", ir.DataType.FLOAT, [1, 3, SIDE, SIDE])
    model = ir.Model(ir.Graph([images], [], nodes=[], opset_imports={"": 13}, name="small"), ir_version=7)
    edit, rng = Editor(model), np.random.default_rng(0)

    def convolve(features, inputs, outputs, stride=1):
        kernels = rng.normal(0, 1.5 / stride / inputs**0.5, (outputs, inputs, stride, stride)).astype("f")
        return edit.op("Conv", features, kernels, np.full(outputs, 0.3, "f"), strides=[stride] * 2)

    halved = edit.op("Slice", images, *np.array([[0, 0], [2**62] * 2, [2, 3], [2, 2]]))
    features = convolve(halved, 3, 8, stride=2)
    tokens = edit.reshape(features, 1, 2, 4, 16 * 16)
    features = edit.op("Add", features, edit.reshape(edit.op("Softmax", tokens, axis=3), 1, 8, 16, 16))
    decoded = []
    for stride, sizes in zip((8, 16, 32), ANCHOR_SIZES, strict=True):
        features, cells = edit.op("Tanh", convolve(features, 8, 8, stride=2)), SIDE // stride
        raw = edit.op("Transpose", edit.reshape(convolve(features, 8, 21), 1, 3, 7, cells, cells), perm=[0, 1, 3, 4, 2])
        xy, wh, scores = edit.node("Split", edit.op("Sigmoid", raw), np.array([2, 2, 3]), outputs=3, axis=4).outputs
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


def test_an_anchored_model_keeps_its_boxes_and_takes_any_shape(tmp_path, site, drawn_set):
    path = small_yolov5(tmp_path / "my best (2).ONNX")
    model = locate_model(path)
    assert (model.manifest.name, model.manifest.class_names) == ("my_best__2_", ("Hardhat", "vest"))
    np.testing.assert_allclose(model.manifest.anchors.sizes, ANCHOR_SIZES.reshape(9, 2), rtol=1e-4)
    picture = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 3), np.uint8)
    expected = their_boxes(path, picture, Shape(SIDE, SIDE), iou=0.45)
    assert set(expected.class_ids) == {0, 1}
    assert_same_boxes(Detector(path)(picture), expected)
    calibrated = model.copy_to(tmp_path / "m").with_calibration(calibrate(model, Dataset([drawn_set])))
    assert len(Detector(calibrated, "int8", shape="96x160")(site))


def test_a_real_export_gives_its_own_boxes(peer, photos):
    detector = Detector(peer, shape="640x640")
    assert detector.class_names == ("hat", "person")
    for photo in photos:
        assert_same_boxes(detector(photo), their_boxes(peer, photo, Shape(640, 640), iou=0.7), score=1e-4)


def test_a_real_export_is_calibrated_and_scored(peer, shwd, photos, drawn_set, tmp_path, cli):
    model = locate_model(peer)
    model = model.copy_to(tmp_path / "m").with_calibration(calibrate(model, shwd, images=16))
    in_int8, in_float = Detector(model, "int8", shape="480x640"), Detector(model, "fp32", conf=0.5, shape="480x640")
    assert min(share_matched(in_int8(photo), in_float(photo), iou=0.7) for photo in photos) > 0.9
    scored = json.loads(cli("eval", "--model", "m", "--data", drawn_set, "--json").stdout)
    assert scored["classes"]["helmet"]["ap50"] > 0.5


def test_a_models_classes_are_mapped_for_scoring():
    found = Detections(np.zeros((3, 4), "f"), np.float32([0.9, 0.8, 0.7]), np.int32([0, 1, 2]))
    names = ("NO-Hardhat", "vest", "Hardhat")
    mapped = class_mapper(names, {"vest": "ignore"}, "best")(found)
    assert (mapped.class_ids.tolist(), mapped.scores.tolist()) == ([1, 0], pytest.approx([0.9, 0.7]))
    with pytest.raises(DataError, match=r'The model best.*--map "vest='):
        class_mapper(names, {}, "best")


def rewritten(path, change):
    model = onnx.load(small_yolov5(path))
    change(model)
    path.write_bytes(model.SerializeToString())


def reach_outside(model):
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "../secret")
    model.graph.initializer[0].ClearField("raw_data")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_bytes(b""), "one RGB image"),
        (lambda path: path.write_bytes(small_yolov5(path).read_bytes()[:999]), "not an ONNX file"),
        (lambda path: path.write_bytes(locate_model(None).read(GRAPH)), "Carafe"),
        (lambda path: small_yolov5(path, growth=3.0), "not known here"),
        (lambda path: small_yolov5(path, names="['one']"), "name its 2 classes"),
        (lambda path: small_yolov5(path, names="__import__('os').getcwd()"), "name its 2 classes"),
        (lambda path: rewritten(path, reach_outside), "other files"),
        (
            lambda path: rewritten(path, lambda m: setattr(m.graph.input[0].type.tensor_type, "elem_type", 10)),
            "FLOAT16",
        ),
    ],
)
def test_anything_else_is_told_what_was_expected(tmp_path, make, message):
    make(tmp_path / "a.onnx")
    with pytest.raises(ModelError, match=f"(?s){message}.*Expected a YOLOv5"):
        locate_model(tmp_path / "a.onnx")
