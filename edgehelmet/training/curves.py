"""A run's progress as a picture."""

from matplotlib.figure import Figure

from edgehelmet.evaluation.plots import to_png
from edgehelmet.training.state import Progress


def curves_picture(progress: Progress) -> bytes:
    figure = Figure((12, 3.8), layout="constrained")
    losses, accuracy, rate = figure.subplots(1, 3, sharex=True)
    epochs = [entry.epoch for entry in progress.losses]
    for name in progress.losses[0].terms if progress.losses else ():
        losses.plot(epochs, [entry.terms[name] for entry in progress.losses], ".-", label=name)
    checked = [check.epoch for check in progress.checks]
    accuracy.plot(checked, [100 * check.map50 for check in progress.checks], ".-", label="mAP50")
    accuracy.plot(checked, [100 * check.map50_95 for check in progress.checks], ".-", label="mAP50-95")
    rate.plot(epochs, [entry.rate_factor for entry in progress.losses])
    for axes, title in (losses, "Training loss"), (accuracy, "Validation"), (rate, "Share of the full learning rate"):
        axes.set(title=title, xlabel="epoch")
        axes.grid(alpha=0.3)
    if progress.losses:
        losses.set_yscale("log")
        losses.legend()
    accuracy.legend()
    return to_png(figure)
