"""Starts and stops the GPU collector, and tells it what only Python knows."""

import os
import sys

from .. import _native, notes

_INJECTED_FILE = "opprof_cuda_injection.so"
_IN_WHEELS = ("nvidia/cu13/lib", "nvidia/cuda_cupti/lib")
_IN_TOOLKITS = ("extras/CUPTI/lib64", "lib64", "lib")
_OF_CUDA_BUILDS = ("libc10_cuda.so", "libphi_gpu.so")

# Proton brings its own copy of libcupti, which it loads only when it starts.
PROTON = "triton.profiler"
_OTHER_PROFILERS = (PROTON, "jax", "paddle", "tensorflow", "cupti")
_UNKNOWN, _IDLE, _TRACING = range(3)  # as EarlierTools in native/cuda/collector.h


def switch_on(viewers_packages: str, *, launched: bool) -> None:
    injected = os.path.basename(os.environ.get("CUDA_INJECTION64_PATH", "")) == _INJECTED_FILE
    folders = os.fsencode("\0".join(_cupti_folders(viewers_packages)))
    _native.cuda.start_collector(folders, launched and injected, _earlier_tools())


def switch_off() -> None:
    _native.cuda.stop_collector()


def notice_import(module: str) -> None:
    if _native.cuda.has_driver():
        _native.cuda.hook_cupti()
        _native.cuda.hook_nccl()
    elif module == "cupy" or any(map(_native.cuda.is_loaded, _OF_CUDA_BUILDS)):
        notes.add("lacks_driver", module)


def _cupti_folders(viewers_packages: str) -> list[str]:
    """Lists the folders to search, the program's own first since those match its CUDA."""
    packages = [each for each in (*sys.path, viewers_packages) if isinstance(each, str) and each]
    toolkits = [*map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")), sys.prefix, "/usr/local/cuda"]
    return [
        *(f"{folder}/{inner}" for folder in packages for inner in _IN_WHEELS),
        *(f"{folder}/{inner}" for folder in toolkits if folder for inner in _IN_TOOLKITS),
    ]


def _earlier_tools() -> int:
    """Returns the state of tools that used CUPTI before opprof started, as far as Python shows."""
    if "torch.autograd.profiler" not in sys.modules or not _native.cuda.is_loaded(
        _OF_CUDA_BUILDS[0]
    ):
        return _UNKNOWN
    # Newer versions of torch do not subscribe, so CUPTI would let us take their records.
    if is_torch_profiling():
        return _TRACING
    # Older versions of torch stay subscribed after profiling, but other tools may be tracing.
    injected = os.path.basename(os.environ.get("CUDA_INJECTION64_PATH", _INJECTED_FILE))
    has_rivals = injected != _INJECTED_FILE or any(map(sys.modules.get, _OTHER_PROFILERS))
    return _UNKNOWN if has_rivals else _IDLE


def is_torch_profiling() -> bool:
    module = sys.modules["torch.autograd.profiler"]
    if getattr(module, "_is_profiler_enabled", False):
        return True
    # During a schedule's warm-up, CUPTI is on but that flag is not set. Searching the heap is slow,
    # so it is done only if a profiler has been created and has not left a `with` block.
    if "ProfilerStep" not in getattr(getattr(module, "KinetoStepTracker", None), "_step_dict", ()):
        return False
    import gc  # torch has loaded it

    found = (
        vars(each) for each in gc.get_referrers(module.profile) if type(each) is module.profile
    )
    return any(each.get("entered") and each.get("kineto_results") is None for each in found)
