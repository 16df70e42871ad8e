"""What can be shown of full TensorRT with its real bindings but no GPU. No engine runs here."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT, resource
from tests.cuda.emulator import emulated_environment


def bindings(version):
    return resource(
        f"EDGEHELMET_TENSORRT_{version.replace('.', '_').upper()}",
        Path(sys.prefix, "tensorrt", version),
        "the bindings that scripts/test installs",
    )


def hollow_libraries(extension, folder):
    """Libraries that export the symbols which the bindings link to, and do nothing."""
    if not all(map(shutil.which, ("g++", "nm", "readelf"))):
        pytest.skip("needs g++ and binutils")
    undefined = subprocess.check_output(["nm", "-Duj", extension], text=True).split()
    symbols = [name for name in undefined if re.match(r"(create|get|init)\w*(Infer|Onnx|Plugin|Logger)\w*$", name)]
    (folder / "hollow.c").write_text("".join(f"void* {name}(void) {{ return 0; }}\n" for name in symbols))
    for library in re.findall(r"\[(libnv\S+)\]", subprocess.check_output(["readelf", "-d", extension], text=True)):
        subprocess.run(["g++", "-xc", "-shared", "-fPIC", folder / "hollow.c", "-o", folder / library], check=True)


def check_names(module, **environment):
    command = [sys.executable, "-m", "tests.backends.tensorrt_names", module]
    found = json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | environment))
    assert [name for name, exists in found["names"].items() if not exists] == []
    assert {"IExecutionContext.execute_async_v3", "IBuilderConfig.set_timing_cache"} <= found["names"].keys()
    return found


@pytest.mark.parametrize("version", ["10.3", "10.16", "11"])
def test_every_name_we_use_is_in_the_bindings(version, tmp_path):
    folder = bindings(version)
    hollow_libraries(folder / "tensorrt_bindings" / "tensorrt.so", tmp_path)
    found = check_names("tensorrt_bindings", PYTHONPATH=str(folder), LD_LIBRARY_PATH=str(tmp_path))
    assert found["version"].startswith(f"{version}.")
    assert any("IPluginV3OneRuntime.enqueue" in name for name in found["names"])


def test_every_name_we_use_is_in_the_rtx_bindings():
    pytest.importorskip("tensorrt_rtx")
    assert "IRuntimeConfig.set_runtime_cache" in check_names("tensorrt_rtx")["names"]


def test_the_plugin_goes_through_the_lean_bindings_registry(tmp_path):
    folder = bindings("lean")
    pytest.importorskip("cuda.bindings")
    environment = emulated_environment(tmp_path) | {"PYTHONPATH": str(folder)}
    done = subprocess.run(
        [sys.executable, "-m", "tests.backends.lean_plugin"], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["registry", "serialization", "formats", "enqueue"]
