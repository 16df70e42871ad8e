"""What a network takes and gives.

For each stride it gives box logits [N, 4 * BINS, H, W], then class logits [N, classes, H, W]. The box channels are
the left, top, right and bottom distances from the cell's centre, in cells, each as a distribution over BINS bins.
Decoding stays outside the graph, so that it is never quantized.
"""

STRIDES = (8, 16, 32)
BINS = 16
PAD = 114  # the grey around a letterboxed frame
INPUT_NAME = "images"  # [N, 3, H, W], RGB, 0 to 1
OUTPUT_NAMES = tuple(f"{branch}_{stride}" for stride in STRIDES for branch in ("boxes", "classes"))


def output_shapes(batch: int, classes: int, height: int, width: int) -> list[tuple[int, int, int, int]]:
    return [
        (batch, channels, height // stride, width // stride) for stride in STRIDES for channels in (4 * BINS, classes)
    ]
