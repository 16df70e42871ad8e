"""The report: versioned JSON, and one self-contained HTML page."""

import base64
import datetime
import os
import platform
from pathlib import Path
from typing import Literal

import jinja2
import pydantic

from edgehelmet import __version__
from edgehelmet.backends.base import cpu_name
from edgehelmet.backends.layers import EngineLayer, summarize
from edgehelmet.benchmark.plots import accuracy_against_latency, sensitivity_plot
from edgehelmet.benchmark.timing import Latency
from edgehelmet.calibration import Search
from edgehelmet.evaluation.accuracy import Accuracy
from edgehelmet.files import write_atomically
from edgehelmet.folder import to_json
from edgehelmet.images import Image, to_jpeg
from edgehelmet.runtime.engines import Engine
from edgehelmet.spec import PRECISIONS, Lowering, Precision

REPORT_JSON, REPORT_HTML = "report.json", "report.html"


class Machine(pydantic.BaseModel):
    cpu: str = pydantic.Field(default_factory=cpu_name)
    cores: int | None = pydantic.Field(default_factory=os.cpu_count)
    system: str = f"{platform.system()} {platform.machine()}"
    python: str = platform.python_version()
    edgehelmet: str = __version__
    date: datetime.date = pydantic.Field(default_factory=datetime.date.today)


class Result(pydantic.BaseModel):
    backend: str
    backend_version: str
    hardware: str
    on_gpu: bool
    precision: Precision
    carafe: Lowering
    layers: list[EngineLayer]  # empty where the backend cannot tell
    latency: Latency
    speedup: float = 1  # over the baseline, by the median
    accuracy: Accuracy | None = None
    map50_95_drop: float | None = None  # from the baseline, 0 to 1

    @classmethod
    def of(cls, engine: Engine, latency: Latency, accuracy: Accuracy | None) -> "Result":
        return cls(
            backend=engine.backend.name,
            backend_version=engine.backend.version,
            hardware=engine.backend.hardware,
            on_gpu=engine.backend.on_gpu,
            precision=engine.spec.precision,
            carafe=engine.spec.carafe,
            layers=engine.network.layers(),
            latency=latency,
            accuracy=accuracy,
        )

    @property
    def label(self) -> str:
        return f"{self.backend} {self.precision.upper()}"


class NotRun(pydantic.BaseModel):
    what: str
    why: str


class Report(pydantic.BaseModel):
    format_version: Literal[1] = 1
    command: str
    machine: Machine
    model: str
    graph_sha256: str
    input_shape: str
    frames_generated: bool
    data: str | None
    split: str | None
    accuracy_shape: str | None  # None: each image went to the engine for its aspect ratio
    results: list[Result]
    default: int  # the place in `results` of the engine to deploy
    why_not_int8: str | None
    search: Search | None
    not_run: list[NotRun]

    @pydantic.model_validator(mode="after")
    def _compare_with_baseline(self) -> "Report":
        baseline = self.baseline
        for result in self.results:
            result.speedup = baseline.latency.p50_ms / result.latency.p50_ms
            if baseline.accuracy and result.accuracy:
                result.map50_95_drop = baseline.accuracy.map50_95 - result.accuracy.map50_95
        return self

    @property
    def baseline(self) -> Result:
        """The first in FP32, which is PyTorch where that ran."""
        return min(self.results, key=lambda result: PRECISIONS.index(result.precision))

    @property
    def best(self) -> Result:
        return self.results[self.default]

    def answer(self) -> str:
        best = self.best
        parts = [f"Deploy {best.label}: {best.latency.p50_ms:.1f} ms from a 1080p frame to boxes"]
        if best is not self.baseline:
            parts.append(f"{best.speedup:.1f}x the speed of {self.baseline.label}")
        if best is not self.baseline and (drop := best.map50_95_drop) is not None:
            parts.append(f"with mAP50-95 {abs(100 * drop):.2f} points {'lower' if drop > 0 else 'higher'}")
        unmeasured = None if best.accuracy else "Accuracy was not measured: pass --data."
        return " ".join(filter(None, [", ".join(parts) + ".", self.why_not_int8, unmeasured]))

    def write(self, out: Path, examples: list[Image]) -> None:
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
        )
        pages.filters |= {"base64": lambda content: base64.b64encode(content).decode(), "summarize": summarize}
        scored = [(each.label, each.latency.p50_ms, each.accuracy.map50_95) for each in self.results if each.accuracy]
        page = pages.get_template("report.html.jinja").render(
            report=self,
            pictures=list(map(to_jpeg, examples)),
            trade_off=accuracy_against_latency(scored) if scored else None,
            sensitivity=sensitivity_plot(self.search.layers) if self.search else None,
        )
        write_atomically(out / REPORT_JSON, to_json(self))
        write_atomically(out / REPORT_HTML, page.encode())
