"""Count the parameters and the work of architectures: python -m benchmarks.model_sizes ec-yolov8n rsse-yolov3"""

import torch
import typer
from torch.utils.flop_counter import FlopCounterMode

from edgehelmet.models.presets import architecture_named, build_network, paper_size


def main(architectures: list[str]) -> None:
    for name in architectures:
        architecture = architecture_named(name)
        side = paper_size(architecture)
        with torch.device("meta"), FlopCounterMode(display=False) as counter:
            model = build_network(architecture).eval()
            model(torch.empty(1, 3, side, side))
        parameters = sum(parameter.numel() for parameter in model.parameters())
        print(f"{name}: {parameters:,} parameters, {counter.get_total_flops() / 1e9:.1f} GFLOPs at {side}x{side}")


if __name__ == "__main__":
    typer.run(main)
