"""What the agent tells readers about the process, in the segment's notes."""

import os
import sys

from . import _native

_MAX_COMMAND_BYTES = 16384
_MAX_VALUE_LENGTH = 200

# The only variables that are ever recorded. They bear on speed, and hold neither secrets nor paths.
_PERFORMANCE_VARIABLES = """
    ATEN_CPU_CAPABILITY CUDA_LAUNCH_BLOCKING CUDA_MODULE_LOADING CUDA_VISIBLE_DEVICES
    DNNL_DEFAULT_FPMATH_MODE DNNL_MAX_CPU_ISA FLAGS_use_mkldnn GLIBC_TUNABLES GOMP_CPU_AFFINITY
    GOMP_SPINCOUNT KMP_AFFINITY KMP_BLOCKTIME MALLOC_ARENA_MAX MALLOC_MMAP_MAX_
    MALLOC_MMAP_THRESHOLD_ MALLOC_TOP_PAD_ MALLOC_TRIM_THRESHOLD_ MKL_CBWR MKL_DYNAMIC
    MKL_ENABLE_INSTRUCTIONS MKL_NUM_THREADS NCCL_ALGO NCCL_IB_DISABLE NCCL_P2P_DISABLE NCCL_PROTO
    NUMEXPR_NUM_THREADS NUMPY_MADVISE_HUGEPAGE NVIDIA_TF32_OVERRIDE OMP_DYNAMIC OMP_NUM_THREADS
    OMP_PLACES OMP_PROC_BIND OMP_THREAD_LIMIT OMP_WAIT_POLICY ONEDNN_DEFAULT_FPMATH_MODE
    ONEDNN_MAX_CPU_ISA OPENBLAS_CORETYPE OPENBLAS_NUM_THREADS PYTHONDEVMODE PYTHONMALLOC
    PYTHONOPTIMIZE PYTHON_GIL PYTHON_JIT PYTORCH_ALLOC_CONF PYTORCH_CUDA_ALLOC_CONF
    THP_MEM_ALLOC_ENABLE TOKENIZERS_PARALLELISM TORCHDYNAMO_DISABLE
    TORCH_ALLOW_TF32_CUBLAS_OVERRIDE TORCH_COMPILE_DISABLE
"""

_kept: dict[tuple[str, str], None] = {}


def add(key: str, value: str) -> None:
    _native.add_note(f"{key}={value}".encode("utf-8", "surrogateescape"))


def keep(key: str, value: str) -> bool:
    """Adds a note about the hooks once, and keeps it for forked children, which inherit those.

    Returns whether it is new.
    """
    if is_new := (key, value) not in _kept:
        _kept[key, value] = None
        add(key, value)
    return is_new


def forget_kept() -> None:
    _kept.clear()


def describe_process(identity: str) -> None:
    """Writes the first notes of a new epoch."""
    add("id", identity)
    room = _MAX_COMMAND_BYTES
    for argument in sys.orig_argv:
        if room > 0:
            add("argument", argument if len(argument) < room else argument[:room] + "…")
            room -= len(argument) + len("argument= ")
    if "RANK" in os.environ:
        add("rank", os.environ["RANK"])
    if "WORLD_SIZE" in os.environ:
        add("world_size", os.environ["WORLD_SIZE"])
    add("python", sys.version.partition(" ")[0])
    describe_variables()
    for key, value in list(_kept):
        add(key, value)


def describe_variables() -> None:
    """Notes the performance variables that are set, one on each line. The last such note counts."""
    values = ((name, os.environ.get(name)) for name in _PERFORMANCE_VARIABLES.split())
    lines = (
        f"{name}={value[:_MAX_VALUE_LENGTH]}".replace("\n", " ")
        for name, value in values
        if value is not None
    )
    add("variables", "\n".join(lines))
