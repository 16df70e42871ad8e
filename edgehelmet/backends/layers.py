"""What an engine says of its own layers."""

from collections import Counter
from collections.abc import Sequence

import pydantic

# BF16 comes before FP16, and that before FP32, since their other names hold each other.
_SPELLINGS = {
    "int8": ("int8", "i8", "u8"),
    "bf16": ("bf16", "bfloat16"),
    "fp16": ("fp16", "f16", "half", "float16"),
    "fp32": ("fp32", "f32", "float"),
}


class EngineLayer(pydantic.BaseModel, frozen=True):
    name: str
    kind: str  # in the backend's own words
    precision: str
    reformat: bool  # it only changes a tensor's type or layout


def precision_in(description: str) -> str:
    text = description.lower()
    return next((name for name, spellings in _SPELLINGS.items() if any(each in text for each in spellings)), "other")


def summarize(layers: Sequence[EngineLayer]) -> str:
    counts = Counter(layer.precision.upper() for layer in layers if not layer.reformat)
    precisions = ", ".join(f"{count} {precision}" for precision, count in counts.most_common())
    return f"layers: {precisions}; {sum(layer.reformat for layer in layers)} reformats"
