import copy

import pytest

torch = pytest.importorskip("torch")

from edgehelmet.models.checkpoint import CheckpointInfo, load_checkpoint, save_checkpoint
from edgehelmet.models.rsse import RSSE
from edgehelmet.models.rsse_yolov3 import PRESETS, RSSEYOLOv3


def test_plain_yolov3_has_the_published_size():
    with torch.device("meta"):
        model = RSSEYOLOv3(PRESETS["yolov3"].model_copy(update={"class_names": ("class",) * 80}))
    assert sum(parameter.numel() for parameter in model.parameters()) == 61_949_149


@pytest.mark.parametrize(("side", "maps"), [(416, [104, 52, 26, 13]), (608, [152, 76, 38, 19])])
@pytest.mark.parametrize("name", PRESETS)
def test_every_row_gives_the_papers_maps(name, side, maps):
    with torch.device("meta"):
        model = RSSEYOLOv3(PRESETS[name])
        shapes = [output.shape for output in model(torch.empty(2, 3, side, side))]
    assert shapes == model.layout.output_shapes(2, side, side)
    assert [shape[2] for shape in shapes[::2]] == (maps if name.startswith("rsse") or "4scale" in name else maps[1:])
    assert sum(isinstance(module, RSSE) for module in model.modules()) == 2 * ("rsse" in name)


def test_the_rsse_block_and_its_folding():
    torch.manual_seed(0)
    block, features = RSSE(8).eval(), torch.randn(2, 8, 5, 6)
    for tensor in (block.gate.weight, block.norm.weight, block.norm.bias, block.norm.running_mean):
        tensor.data.normal_()  # a negative scale turns the maximum into the minimum
    skip = block.norm(features)
    gate = skip.flatten(2).max(2).values @ block.gate.weight.T * block.damping + block.gate.bias
    expected = block.convolve(features) + skip * (gate * gate.sigmoid())[..., None, None]
    torch.testing.assert_close(block(features), expected)
    folded = copy.deepcopy(block)
    folded.fold_norm()
    torch.testing.assert_close(folded(features), expected)


def test_a_checkpoint_keeps_its_family_and_anchors(tmp_path):
    architecture = PRESETS["yolov3n-rsse"]
    save_checkpoint(tmp_path / "a.safetensors", RSSEYOLOv3(architecture), CheckpointInfo(architecture=architecture))
    model, info = load_checkpoint(tmp_path / "a.safetensors")
    assert info.architecture == architecture and model.layout.strides == (8, 16, 32)
