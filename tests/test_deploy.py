import pytest

from edgehelmet import deploy
from edgehelmet.backends.onnxruntime import OnnxRuntime
from edgehelmet.benchmark import timing
from edgehelmet.errors import BuildFailed, UserError
from edgehelmet.folder import CALIBRATION, CHECKPOINT


def test_the_report_says_what_failed_and_what_was_missing(model, tmp_path, monkeypatch, empty_cache):
    def build(self, model, spec, real=OnnxRuntime.build):
        if spec.precision == "fp16":
            raise BuildFailed("planted")
        return real(self, model, spec)

    monkeypatch.setattr(OnnxRuntime, "build", build)
    monkeypatch.setattr(deploy, "race", lambda turns: timing.race(turns, rounds=1))
    folder = model.copy_to(tmp_path / "model")
    for name in (CALIBRATION, CHECKPOINT):
        (folder.path / name).unlink()

    report = deploy.deploy(str(folder.path), None, None, "onnxruntime", folder.path, False, "")
    assert [(result.label, result.speedup) for result in report.results] == [("onnxruntime FP32", 1)]
    reasons = {each.what: each.why for each in report.not_run}
    assert reasons["onnxruntime FP16"] == "planted"
    assert "edgehelmet calibrate" in reasons["onnxruntime INT8"]
    assert "pytorch FP32" in reasons


def test_someone_elses_report_is_not_replaced(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(UserError, match="not ours"):
        deploy.deploy(None, None, None, "auto", tmp_path, False, "")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
