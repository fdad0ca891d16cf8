"""What a test program uses in place of CUDA. Importing it loads the fake driver."""

import contextlib
import ctypes
import os
import sys
import time

FOLDER = os.environ["FAKE_GPU_FOLDER"]
driver = ctypes.CDLL(f"{FOLDER}/libcuda.so.1")

MEMCPY, MEMSET, KERNEL, PEER_COPY, MEMORY = 1, 2, 10, 22, 49
PAGEABLE, PINNED = 1, 2
DIRECTIONS = ("", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP")
CALLS = {
    "cudaLaunchKernel": 211,
    "cudaGraphLaunch": 311,
    "cudaMemcpyAsync": 41,
    "cudaMemcpy": 31,
    "cudaMemcpy2D": 32,
    "cudaMalloc": 20,
    "cudaMemsetAsync": 51,
    "cudaFree": 22,
    "cudaStreamSynchronize": 131,
    "cudaDeviceSynchronize": 165,
    "cudaStreamBeginCapture": 315,
    "cudaStreamEndCapture": 319,
    "cudaGetDevice": 17,
    "cudaMemcpyPeerAsync": 161,
    "cuLaunchKernel": 307,
    "cuStreamSynchronize": 126,
}


class Work(ctypes.Structure):
    _NUMBERS = (
        "kind correlation device stream start_ns end_ns bytes variant source destination graph node"
    )
    _fields_ = (*((name, ctypes.c_uint64) for name in _NUMBERS.split()), ("name", ctypes.c_char_p))


class Call(ctypes.Structure):
    _NUMBERS = "is_driver id blocks_ns copy_kind inner"
    _fields_ = tuple((name, ctypes.c_uint64) for name in _NUMBERS.split())


def cupti(loader=ctypes.CDLL):
    return loader(f"{FOLDER}/packages/nvidia/cu13/lib/libcupti.so.13")


class Tool:
    """Another profiler. Each word is a function of fakes/tool.cpp."""

    def __init__(self, name="libkineto.so"):
        self.path = f"{FOLDER}/{name}"
        self._library = ctypes.CDLL(self.path)

    def do(self, words):
        for word in words.split():
            error = getattr(self._library, f"tool_{word}")()
            assert error == 0, f"{word} gives error {error}"

    def count_kernels(self):
        time.sleep(0.01)  # for the last to end
        return self._library.tool_count_kernels()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_tracing():
    wait_until(cupti().fake_is_tracing)
    sys.__spec__._opprof_agent.module("_native").cuda.flush_collector()  # waits until started


def init():
    driver.cuInit(0)


def call(name, blocks_s=0, direction="", inner=None):
    """Returns its correlation id."""
    calls = [_call(name, blocks_s, direction)]
    if inner:
        calls.append(_call(inner, blocks_s, ""))
        calls[0].inner = ctypes.addressof(calls[1])
    return driver.fake_call(ctypes.byref(calls[0]))


def work(correlation, kind=KERNEL, ns=1000, after_s=0, stream=7, **fields):
    fields.setdefault("start_ns", time.monotonic_ns() + round(after_s * 1e9))
    fields.setdefault("end_ns", fields["start_ns"] + ns)
    driver.fake_work(ctypes.byref(Work(kind, correlation, stream=stream, **fields)))


def launch(name, by="cudaLaunchKernel", **fields):
    work(call(by), name=name.encode("utf-8", "surrogateescape"), **fields)


def replay(*names):
    correlation = call("cudaGraphLaunch")
    for name in names:
        work(correlation, name=name.encode(), graph=5)


def copy(direction, size, blocks_s=0, **fields):
    correlation = call("cudaMemcpyAsync", blocks_s, direction)
    work(correlation, MEMCPY, bytes=size, variant=DIRECTIONS.index(direction), **fields)


def allocate(size, *, is_free=False, is_pinned=False):
    correlation = call("cudaFree" if is_free else "cudaMalloc")
    work(correlation, MEMORY, bytes=size, variant=1 + is_free, source=2 if is_pinned else 3)


def synchronize(blocks_s=0.001):
    call("cudaStreamSynchronize", blocks_s, inner="cuStreamSynchronize")


def synchronize_device():
    call("cudaDeviceSynchronize")


@contextlib.contextmanager
def capturing():
    call("cudaStreamBeginCapture")
    driver.fake_set_capturing(True)
    yield
    driver.fake_set_capturing(False)
    call("cudaStreamEndCapture")


def _call(name, blocks_s, direction):
    copy_kind = {"HtoD": 1, "DtoH": 2, "DtoD": 3, "Default": 4}.get(direction, 0)
    return Call(not name.startswith("cuda"), CALLS[name], round(blocks_s * 1e9), copy_kind)
