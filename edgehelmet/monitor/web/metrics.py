"""The runner's status, for Prometheus."""

from collections.abc import Callable, Iterator
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

_BY_CAMERA = {
    "up": (GaugeMetricFamily, "camera_up", "Whether the camera sees: not down, black or frozen"),
    "frames": (CounterMetricFamily, "frames", "Frames analysed"),
    "dropped": (CounterMetricFamily, "frames_dropped", "Frames that were due, and gave way to a newer one"),
    "violations": (CounterMetricFamily, "violations", "Violations raised"),
    "frame_age": (GaugeMetricFamily, "frame_age_seconds", "From the last frame's arrival to its verdict"),
    "helmets": (GaugeMetricFamily, "helmets", "Helmets in the zones; absent while the camera is blind"),
    "bare": (GaugeMetricFamily, "bare_heads", "Bare heads in the zones; absent while the camera is blind"),
}


class _Status(Collector):
    def __init__(self, status: Callable[[], dict[str, Any]]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        facts = {key: status[key] for key in ("box_id", "version", "model", "model_sha256", "engine")}
        yield InfoMetricFamily("edgehelmet", "What runs here", facts)
        yield GaugeMetricFamily("edgehelmet_problems", "How many /health lists", len(status["problems"]))
        for key, (kind, name, meaning) in _BY_CAMERA.items():
            family: Any = kind(f"edgehelmet_{name}", meaning, labels=["camera"])
            for camera in status["cameras"]:
                if (value := camera.get(key, camera["state"] == "ok")) is not None:
                    family.add_metric([camera["name"]], value)
            yield family
        backlogs = GaugeMetricFamily("edgehelmet_undelivered_events", "Stored, and not yet confirmed", labels=["sink"])
        for sink, count in status["backlogs"].items():
            backlogs.add_metric([sink], count)
        yield backlogs


def registry_for(status: Callable[[], dict[str, Any]]) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Status(status))
    ProcessCollector(registry=registry)
    return registry
