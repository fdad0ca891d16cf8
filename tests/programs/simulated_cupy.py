"""Importing this, before CuPy, puts a simulated device under it.

CuPy's dispatch, memory pools and calls of the driver and cuBLAS are the real ones. Shapes and
dtypes come out right, and values do not. As a program, it runs the script that it is given.
SIMULATED_CUDA names the folder that `build` has filled.
"""

import ctypes
import importlib.util
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

SOURCE = Path(__file__).with_name("simulated_cuda.cpp")


def build(folder):
    compiler = ["g++", "-std=c++17", "-O1", "-shared", "-fPIC", SOURCE]
    subprocess.run([*compiler, "-o", f"{folder}/cuda.so", *_to_pose_as_cublas(folder)], check=True)


def _to_pose_as_cublas(folder):
    """Before 14.3, CuPy's bindings are linked to cuBLAS, and need each name that they ask for."""
    libraries = Path(importlib.util.find_spec("cupy_backends").origin).parent / "cuda" / "libs"
    bindings = next(libraries.glob("cublas.*.so")).read_bytes().decode("latin-1")
    if not (soname := re.search(r"libcublas\.so\.\d+", bindings)):
        return []
    names = set(re.findall(r"(?<=\0)cublas[A-Z]\w+(?=\0)", bindings))
    unused = names - set(re.findall(r"cublas\w+", SOURCE.read_text()))
    versions = Path(folder, "versions")
    versions.write_text(f"{soname[0]} {{ global: *; }};")
    options = [f"-soname={soname[0]}", f"--version-script={versions}"]
    options += [f"--defsym={name}=succeed" for name in unused]
    return ["-Wl," + ",".join(options)]


def take_launches():
    """The device's own count for each kernel, since the last call."""
    _device.take_launches.restype = ctypes.c_char_p
    lines = _device.take_launches().decode().splitlines()
    return {name: int(count) for name, count in (line.rsplit(" ", 1) for line in lines)}


def _replace_exports(module, prefix):
    """This reaches the Cython modules that are imported afterwards."""
    for name, capsule in module.__pyx_capi__.items():
        if function := getattr(_device, f"{prefix}_{name}", None):
            ctypes.pythonapi.PyCapsule_SetPointer(ctypes.py_object(capsule), function)


def _replace_the_runtime():
    """It is linked into CuPy, and so the functions around it are replaced."""
    from cupy_backends.cuda.api import runtime

    _replace_exports(runtime, "runtime")
    runtime.getDevice = _device.runtime_getDevice
    runtime.getDeviceCount = _device.runtime_getDeviceCount
    runtime.getDeviceProperties = lambda device: {"warpSize": 32}


def _replace_the_driver():
    """Under its real name, the library would be found by CUPTI and CUB's runtime as well."""
    from cupy_backends.cuda import libs
    from cupy_backends.cuda.api import driver

    libs._pathfinder = mock.Mock()  # it would look for the libraries that the real cuBLAS needs
    with mock.patch("ctypes.CDLL", return_value=_device):
        driver.moduleLoadData(b"")


def _replace_nvidias_bindings():
    """Since 14.3, CuPy takes the driver's and cuBLAS's functions from those."""
    if not importlib.util.find_spec("nvmath"):
        return
    for module in map(
        importlib.import_module, ("cuda.bindings.cydriver", "nvmath.bindings.cycublas")
    ):
        for name, capsule in module.__pyx_capi__.items():
            function = getattr(_device, name, getattr(_device, f"{name}_v2", _device.succeed))
            ctypes.pythonapi.PyCapsule_SetPointer(ctypes.py_object(capsule), function)


def _replace_the_compiler():
    _replace_exports(importlib.import_module("cupy_backends.cuda.libs.nvrtc"), "nvrtc")
    import cupy

    def compile_nothing(*arguments, **options):
        module = cupy.cuda.function.Module()
        module.load(b"")
        return module

    cupy.cuda.compiler._compile_module_with_cache = compile_nothing


if "SIMULATED_CUDA" in os.environ:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # CUB must not hand these addresses to a real GPU
    _device = ctypes.CDLL(f"{os.environ['SIMULATED_CUDA']}/cuda.so")
    _replace_nvidias_bindings()
    _replace_the_runtime()
    _replace_the_compiler()
    _replace_the_driver()

if __name__ == "__main__":
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
