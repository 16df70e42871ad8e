"""The report's plots, as PNG."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from edgehelmet.calibration import Layer
from edgehelmet.evaluation.plots import to_png

_ACCENT, _PLAIN = "#e8a013", "#5b7fa6"


def sensitivity_plot(layers: Sequence[Layer]) -> bytes:
    figure = Figure((10, 4.6), layout="constrained")
    axes = figure.subplots()
    for int8, label, colour in (True, "in INT8", _PLAIN), (False, "left in float", _ACCENT):
        if places := [index for index, layer in enumerate(layers) if layer.int8 == int8]:
            axes.bar(places, [layers[index].sensitivity for index in places], color=colour, label=label)
    names = [layer.name[-32:] for layer in layers]
    axes.set_xticks(range(len(layers)), names, rotation=90, fontsize=6.5, parse_math=False)
    if max(layer.sensitivity for layer in layers) > 30:  # one outlier would flatten all the rest
        axes.set_yscale("symlog", linthresh=1)
    axes.set(ylabel="distortion with this layer alone in INT8", xlim=(-1, len(layers)))
    axes.legend()
    return to_png(figure)


def accuracy_against_latency(engines: Sequence[tuple[str, float, float]]) -> bytes:
    """From each engine's label, milliseconds and mAP50-95."""
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    for label, milliseconds, accuracy in engines:
        axes.plot(milliseconds, 100 * accuracy, "o", markersize=9, label=label)
    low, high = axes.get_ylim()
    axes.set(xlabel="ms from a 1080p frame to boxes", ylabel="mAP50-95", ylim=(low - 1, high + 1))
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend()
    return to_png(figure)
