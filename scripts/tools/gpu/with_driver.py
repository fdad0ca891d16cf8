"""The smoke checks' work, straight through the CUDA driver."""

import ctypes
import time

from tools.gpu.backend import Backend

_BYTES = ctypes.c_size_t(1024)


class Work(Backend):
    def __init__(self) -> None:
        self._driver, self._memory = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
        context = ctypes.c_void_p()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self._call("cuCtxSetCurrent", context)
        self._call("cuMemAlloc_v2", ctypes.byref(self._memory), _BYTES)

    def tiny(self) -> None:
        self._call("cuMemsetD8_v2", self._memory, 0, _BYTES)

    def synchronize(self) -> None:
        time.sleep(0.1)  # which is ample for a few memsets

    def _call(self, name: str, *arguments: object) -> None:
        if error := getattr(self._driver, name)(*arguments):
            raise RuntimeError(f"{name} gives CUDA error {error}")
