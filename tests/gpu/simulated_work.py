"""A framework for scripts/gpu_check that runs on the stand-ins, to test that script."""

import contextlib
from collections import Counter

import opprof
from gpu_checks.backend import COPY_BYTES, Backend
from tests.gpu import cuda


class Work(Backend):
    matmul_op, add_op = "matmul", "add"

    def __init__(self):
        cuda.init()
        self._launched, self._graph = 0, None

    def mixed(self):
        for name in ("matmul", "add", "sum"):
            with opprof.op(name):
                self.tiny()

    def tiny(self):
        self._launched += 1
        cuda.work(self._graph or cuda.call("cudaLaunchKernel"), name=b"kernel")

    large_matmul = large_copy = tiny

    def round_trip(self):
        cuda.copy("HtoD", COPY_BYTES)
        cuda.copy("DtoH", COPY_BYTES, blocks_s=0.002)

    def capture(self, step):
        def replay():
            self._graph = cuda.call("cudaGraphLaunch")
            step()
            self._graph = None

        return replay

    def synchronize(self):
        cuda.synchronize()

    @contextlib.contextmanager
    def peer(self):
        totals, before = Counter(), self._launched
        yield totals
        totals.update(count=self._launched - before, total_ns=1000 * (self._launched - before))
