"""A framework for scripts/gpu_check that runs on the fake driver, to test that script."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator

import opprof
from tests.support.gpu import cuda
from tests.support.gpu.graphs import Graph
from tools.gpu.backend import COPY_BYTES, Backend


class Work(Backend):
    matmul_op, add_op = "matmul", "add"

    def __init__(self) -> None:
        cuda.init()
        self._capturing: Graph | None = None
        self._busy_until_ns = 0

    def mixed(self) -> None:
        for name in ("matmul", "add", "sum"):
            self._launch(name)

    def tiny(self) -> None:
        self._launch("add")

    large_matmul = large_copy = tiny

    def round_trip(self) -> None:
        cuda.copy("HtoD", COPY_BYTES)
        cuda.copy("DtoH", COPY_BYTES, blocks_s=0.002)

    def on_two_streams(self) -> None:
        for stream in (7, 8):
            cuda.launch("kernel", stream=stream)

    def spin(self, seconds: float) -> None:
        start_ns = max(self._busy_until_ns, time.monotonic_ns() + 100_000)
        self._busy_until_ns = start_ns + round(seconds * 1e9)
        cuda.launch("spin", start_ns=start_ns, end_ns=self._busy_until_ns)

    def capture(self, step: Callable[[], object]) -> Callable[[], object]:
        if os.environ.get("FAKE_CAPTURE_HANGS"):
            time.sleep(600)
        graph = self._capturing = Graph()
        step()
        self._capturing = None
        graph.instantiate()
        return graph.replay

    def synchronize(self) -> None:
        busy_s = (self._busy_until_ns - time.monotonic_ns()) / 1e9
        cuda.call("cudaDeviceSynchronize", max(busy_s, 0.001))

    @contextlib.contextmanager
    def peer(self) -> Iterator[Counter[str]]:
        totals: Counter[str] = Counter()
        tool = cuda.Tool()
        tool.do("register enable")
        yield totals
        count = tool.count_kernels()
        tool.do("disable")
        totals.update(count=count, total_ns=1000 * count)

    def _launch(self, op: str) -> None:
        with opprof.op(op):
            if self._capturing:
                self._capturing.add("kernel")
            else:
                cuda.launch("kernel")
