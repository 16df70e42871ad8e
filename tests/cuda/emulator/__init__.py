"""Builds the emulated driver, and gives the environment in which a process uses it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

RUNTIMES = {"address,undefined": "libasan.so", "thread": "libtsan.so"}


def emulated_environment(folder, sanitizers=None):
    from edgehelmet.cuda.compiler import MACROS, SOURCES

    if not shutil.which("g++"):
        pytest.skip("the kernel emulator needs g++")
    command = [
        "g++",
        "-std=c++20",
        "-O1",
        "-g1",
        "-fPIC",
        "-shared",
        "-pthread",
        "-fno-strict-aliasing",
        f"-I{SOURCES}",
    ]
    command += [f"-D{name}={value}" for name, value in MACROS.items()]
    command += [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"] if sanitizers else []
    command += [Path(__file__).with_name("driver.cpp"), "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, check=True)
    preloaded = [_library(name) for name in (RUNTIMES[sanitizers], "libstdc++.so")] if sanitizers else []
    return os.environ | {
        "LD_PRELOAD": " ".join([*preloaded, str(folder / "libcuda.so.1")]),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python's own would drown ours; a test counts device memory instead
        "TSAN_OPTIONS": "halt_on_error=1 ignore_noninstrumented_modules=1",
        "EDGEHELMET_EMULATED": "1",
    }


def _library(name):
    return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
