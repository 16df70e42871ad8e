import json
import runpy

import pytest

pytest.importorskip("torch")
pytest.importorskip("scipy")

from edgehelmet.errors import UserError
from edgehelmet.models.presets import PRESETS
from tests.conftest import ROOT

ablation = runpy.run_path(str(ROOT / "benchmarks/ablation.py"))


def test_the_statistics_are_those_of_the_papers_table_6():
    plain, ours = [93.2, 92.9, 93.3, 93.0, 93.2], [95.7, 95.4, 95.8, 95.5, 95.5]
    summary = ablation["summarize"](plain, ours)
    assert [summary["mean"], summary["sd"], *summary["ci95"]] == pytest.approx([93.12, 0.16, 92.92, 93.32], abs=0.005)
    assert summary["p"] < 0.001
    assert ablation["summarize"]([0, 2], [2, 4])["p"] == pytest.approx(1 - 0.5**0.5)  # t is the root of 2, on 2 degrees
    assert ablation["summarize"]([0, 0], [0, 0])["p"] is None


def test_every_row_is_an_architecture():
    for table in ablation["TABLES"].values():
        assert {pattern.format(scale) for pattern, _ in table.rows for scale in (table.scale, "n")} <= PRESETS.keys()
    assert [len(set(ablation["TABLES"][name].rows)) for name in ("ec-yolov8", "rsse-yolov3")] == [8, 7]


def test_a_table_runs_once_and_is_not_mixed_with_another_recipe(drawn_set, tmp_path, capsys):
    def run(epochs):
        settings = [f"epochs={epochs}", "size=64", "checks=1"]
        ablation["main"]("ec-significance", [drawn_set], seeds="0,1", settings=settings, out=tmp_path)
        return capsys.readouterr().out, {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*.safetensors")}

    table, files = run(1)
    assert [line.split(" | ")[:2] for line in table.splitlines()[2:]] == [
        ["| yolov8n", "ciou"],
        ["| ec-yolov8n", "eiou"],
    ]
    assert len(json.loads((tmp_path / "ec-significance.json").read_text())["rows"][1]["map50"]["runs"]) == 2
    assert run(1) == (table, files)
    with pytest.raises(UserError, match="another recipe"):
        run(2)
