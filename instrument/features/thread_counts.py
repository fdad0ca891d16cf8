"""Finds the function that tells how many threads a framework's kernels may use."""

import sys

from .. import _native
from ..frameworks import FRAMEWORKS

# These only read a setting. torch.get_num_threads would also fix MKL's, which the program may
# still be about to choose.
_OPENMP = ("omp_get_max_threads",)
_BLAS = (
    "scipy_openblas_get_num_threads64_",
    "scipy_openblas_get_num_threads",
    "openblas_get_num_threads64_",
    "openblas_get_num_threads",
    "MKL_Get_Max_Threads",
)

# For each framework, the extension modules that may link to such a function, and its names.
_GETTERS = {
    "torch": (("torch._C",), _OPENMP),
    "paddle": (("paddle.base.libpaddle", "paddle.fluid.libpaddle"), _OPENMP),
    "numpy": (("numpy._core._multiarray_umath", "numpy.core._multiarray_umath"), _BLAS),
}


def switch_on(framework: str) -> None:
    """Lets the framework's ops record its thread count. Without a getter, that stays unknown."""
    if framework not in _GETTERS:
        return
    try:
        from ..hooking.library import Library
    except ImportError:  # with lazy imports, NumPy may not have loaded ctypes
        return

    modules, symbols = _GETTERS[framework]
    module = next(filter(None, map(sys.modules.get, modules)), None)
    if (path := getattr(module, "__file__", None)) and (library := Library.if_loaded(path)):
        getter = next(filter(None, map(library.find, symbols)), 0)
        _native.thread_counts.set_getter(FRAMEWORKS[framework].number, getter)
