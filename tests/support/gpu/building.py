"""Builds the fakes from NVIDIA's headers. All that is recorded through them is simulated."""

import fcntl
import os
import subprocess
import sys
import zlib
from pathlib import Path

import nvidia.cu13

from tests.support.helpers import ROOT

SOURCES = Path(__file__).parent / "fakes"
WHEEL = next(
    Path(each) for each in nvidia.cu13.__path__ if Path(each, "lib/libcupti.so.13").exists()
)
PRELUDE = "import os, sys, threading, time, opprof\nfrom tests.support.gpu import cuda\n"
IN_A_WHEEL = "packages/nvidia/cu13/lib/libcupti.so.13"
LIBRARIES = {
    "libcuda.so.1": ["driver.cpp"],
    IN_A_WHEEL: ["activity.cpp", "buffers.cpp", "graphs.cpp", "sampling.cpp", "libcuda.so.1"],
    "libkineto.so": ["tool.cpp", IN_A_WHEEL],
    "libc10_cuda.so": ["libkineto.so"],  # it shows that torch is built for CUDA
    "libeager_tool.so": ["tool.cpp", "-DSUBSCRIBES_ON_LOAD", IN_A_WHEEL],
    "libproton.so": ["tool.cpp", "-DLOOKS_UP"],
    "libnccl.so.2": ["nccl.cpp"],
    "libtorch_cuda.so": ["nccl.cpp", "-DAS_TORCH", "-Wl,-z,now", "libnccl.so.2"],
    "nvml/libnvidia-ml.so.1": ["nvml.cpp"],
}


def build_fakes():
    """Returns their folder. They are kept for as long as their sources stay the same."""
    content = b"".join(each.read_bytes() for each in (*sorted(SOURCES.iterdir()), Path(__file__)))
    folder = Path(sys.prefix, "fake-gpu", f"{zlib.crc32(content + bytes(WHEEL)):08x}")
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name, inputs in LIBRARIES.items():
            if not (folder / name).exists():
                _compile(folder, name, inputs)
        if not (sibling := (folder / IN_A_WHEEL).with_name("libnvperf_host.so")).exists():
            sibling.symlink_to(WHEEL / "lib" / sibling.name)
    return folder


def environment(folder, **settings):
    """For a program that imports cuda.py. It finds the fake CUPTI where a wheel's is."""
    return {
        "FAKE_GPU_FOLDER": str(folder),
        "PYTHONPATH": f"{folder / 'packages'}:{ROOT}",
        "LD_LIBRARY_PATH": str(folder / "nvml"),
        **{f"FAKE_{name.upper()}": str(value) for name, value in settings.items()},
    }


def _argument(folder, name):
    if name.startswith("-"):
        return name
    return (SOURCES if name.endswith(".cpp") else folder) / name


def _compile(folder, name, inputs):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    command = [
        *(os.environ.get("CXX", "g++"), "-std=c++17", "-O1", "-shared", "-fPIC", "-pthread"),
        *("-Wall", "-Werror", "-isystem", WHEEL / "include", f"-Wl,-soname,{Path(name).name}"),
        f'-DREAL_CUPTI="{WHEEL}/lib/libcupti.so.13"',
        f"-Wl,-rpath,{(folder / IN_A_WHEEL).parent}",
        *(_argument(folder, each) for each in inputs),
        *("-Wl,-Bsymbolic", "-ldl", "-o", folder / name),
    ]
    subprocess.run(command, check=True)
