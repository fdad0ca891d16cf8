"""Switches the GPU collector, and tells it what only Python knows."""

import os
import sys

from . import _native, notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .patches import Patches

_INJECTED_FILE = "opprof_cuda_injection.so"
_IN_WHEELS = ("nvidia/cu13/lib", "nvidia/cuda_cupti/lib")
_IN_TOOLKITS = ("extras/CUPTI/lib64", "lib64", "lib")

# The libraries that torch's profiler may be in, and the calls with which it takes CUPTI over.
_PROFILERS = ("libtorch_cpu.so", "libtorch_cuda.so", "libkineto.so")
_TAKING_OVER = (
    "cuptiSubscribe",
    "cuptiSetThreadIdType",
    "cuptiActivityRegister",
    "cuptiActivitySetAttribute",
    "cuptiActivityEnable",
    "cuptiProfilerInitialize",
)
_OF_CUDA_BUILDS = ("libc10_cuda.so", "libphi_gpu.so")

_patches: dict[str, "Patches"] = {}


def switch_on(viewers_packages: str, *, launched: bool) -> None:
    profiler = sys.modules.get("torch.autograd.profiler")
    if getattr(profiler, "_is_profiler_enabled", False) and _is_loaded(_OF_CUDA_BUILDS[0]):
        # Newer versions do not subscribe, so CUPTI would let us take their records.
        return notes.add("no_gpu", "torch.profiler is running. Start again when it has ended")
    injected = os.path.basename(os.environ.get("CUDA_INJECTION64_PATH", "")) == _INJECTED_FILE
    folders = os.fsencode("\0".join(_cupti_folders(viewers_packages)))
    _native.start_collector(folders, launched and injected)


def switch_off() -> None:
    _native.stop_collector()
    for patches in _patches.values():
        patches.revert()


def notice_import(framework: str) -> None:
    """Never raises."""
    try:
        if _native.has_driver():
            _make_way_for_profilers()
        elif framework == "cupy" or any(map(_is_loaded, _OF_CUDA_BUILDS)):
            notes.add("no_gpu", "this machine has no NVIDIA driver. In a container, add --gpus all")
    except Exception as error:
        notes.add("warning", f"A torch.profiler in this program may see no GPU work: {error}.")


def _cupti_folders(viewers_packages: str) -> list[str]:
    """The program's own comes first: it fits its CUDA, and the program may load it too."""
    packages = [each for each in (*sys.path, viewers_packages) if isinstance(each, str) and each]
    toolkits = [*map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")), sys.prefix, "/usr/local/cuda"]
    return [
        *(f"{folder}/{inner}" for folder in packages for inner in _IN_WHEELS),
        *(f"{folder}/{inner}" for folder in toolkits if folder for inner in _IN_TOOLKITS),
    ]


def _is_loaded(name: str) -> bool:
    from .library import Library

    return Library.if_loaded(name) is not None


def _make_way_for_profilers() -> None:
    from .library import Library
    from .patches import Patches

    for library in filter(None, map(Library.if_loaded, _PROFILERS)):
        if library.name not in _patches:
            _patches[library.name] = patches = Patches()
            for slot in library.call_slots(_TAKING_OVER):
                if (callee := library.callee(slot)) and (stand_in := _native.making_way(callee)):
                    patches.add(slot, stand_in)
        _patches[library.name].apply()
