"""What `opprof doctor` says of GPUs."""

from __future__ import annotations

from collections.abc import Iterator

from opprof.analysis.profile import Profile
from opprof.cli.commands.doctor.probes import Check, State, launch
from opprof.model.counters import MEMORY_USED
from opprof.model.warnings import Warn

_NO_DRIVER = "no driver"
# The probe needs no framework. The pause gives the counters time to start.
_PROBE = f"""
import ctypes, sys, time
try:
    cuda = ctypes.CDLL("libcuda.so.1")
except OSError:
    sys.exit("{_NO_DRIVER}")
def call(name, *arguments):
    if error := getattr(cuda, name)(*arguments):
        sys.exit(f"{{name}} gives CUDA error {{error}}")
context, memory, size = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_size_t(1024)
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
call("cuCtxSetCurrent", context)
call("cuMemAlloc_v2", ctypes.byref(memory), size)
call("cuMemsetD8_v2", memory, 0, size)
time.sleep(3)
"""


def gpu_of_this_machine() -> Iterator[Check]:
    profile, failure = launch(_PROBE)
    if failure == _NO_DRIVER:
        remedy = "In a container, add --gpus all. A torch.profiler trace opens without one."
        yield Check("-", "GPU", f"This machine has no NVIDIA driver. {remedy}")
    elif failure and launch(_PROBE, gpu=False)[1]:
        remedy = "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
        yield Check("FAIL", "GPU", f"CUDA does not work here: {failure}. {remedy}")
    elif failure:
        yield Check("FAIL", "GPU", f"CUDA fails under CUPTI ({failure}). Use --no-gpu.")
    else:
        yield from gpu_of(profile, absence="FAIL")
        yield from (Check("warn", "", each) for each in other_warnings(profile, "gpu-"))


def other_warnings(profile: Profile, code_prefix: str = "") -> list[str]:
    """Returns the warnings that `gpu_of` does not give."""
    warnings = (each for each in profile.coded_warnings if each.code.startswith(code_prefix))
    return [each.text for each in warnings if each.code != Warn.GPU_NOT_RECORDED.code]


def gpu_of(profile: Profile, absence: State = "-") -> Iterator[Check]:
    processes = profile.processes
    if profile.gpu:
        names = sorted({name for each in processes for name in each.device_names.values()})
        yield Check("ok", "GPU", f"CUPTI reports work on {', '.join(names) or 'a GPU'}.")
    else:
        reasons = dict.fromkeys(each.why_no_gpu for each in processes if each.why_no_gpu)
        yield Check(absence, "GPU", " ".join(reasons))
    by_source: dict[str, dict[str, None]] = {}
    for counter in (counter for each in processes for counter in each.counters):
        if counter.unit == "%" or counter.name == MEMORY_USED:
            by_source.setdefault(counter.source, {})[counter.name] = None
    if by_source:
        parts = (f"From {source}: {', '.join(names)}." for source, names in by_source.items())
        yield Check("ok", "GPU counters", " ".join(parts))
