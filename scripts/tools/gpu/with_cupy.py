"""The checks' work in CuPy."""

import cupy
import numpy as np

from tools.gpu.backend import COPY_BYTES, CYCLES_A_SECOND, Backend, Step

_SPIN = """
extern "C" __global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}
"""


class Work(Backend):
    matmul_op, add_op = "matmul", "add"

    def __init__(self) -> None:
        self._square = cupy.ones((2048, 2048), np.float32)
        self._halves = cupy.ones((8192, 8192), np.float16)
        self._spare = cupy.empty_like(self._halves)
        self._few = cupy.ones(8, np.float32)
        self._host = np.ones(COPY_BYTES, np.uint8)
        self._second_stream = cupy.cuda.Stream(non_blocking=True)
        self._spin = cupy.RawKernel(_SPIN, "spin")

    def mixed(self) -> None:
        (self._square @ self._square + 1).sum()

    def tiny(self) -> None:
        cupy.add(self._few, self._few, out=self._few)

    def large_matmul(self) -> None:
        cupy.matmul(self._halves, self._halves, out=self._spare)

    def large_copy(self) -> None:
        self._spare.data.copy_from_device_async(self._halves.data, self._halves.nbytes)

    def round_trip(self) -> None:
        cupy.asarray(self._host).get()

    def on_two_streams(self) -> None:
        self.tiny()
        with self._second_stream:
            self.tiny()

    def spin(self, seconds: float) -> None:
        self._spin((1,), (1,), (np.int64(seconds * CYCLES_A_SECOND),))

    def capture(self, step: Step) -> Step:
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            step()
            replay: Step = stream.end_capture().launch
        return replay

    def synchronize(self) -> None:
        cupy.cuda.Device().synchronize()
