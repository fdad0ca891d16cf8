"""What the CuPy tests have an obedient process do, on the simulated device."""

import ctypes
import gc
import inspect
import pickle
import re
import sys
import threading
import traceback
import warnings
from pathlib import Path

import simulated_cupy

# isort: split
import cupy
import numpy

import opprof
from opprof.instrument.hooking.library import Library

warnings.simplefilter("ignore", FutureWarning)

a = cupy.ones((8, 8), "f")
row = cupy.ones(8, "f")
product = cupy.empty_like(a)
batch = cupy.ones((3, 8, 8), "f")
twice = cupy.ElementwiseKernel("T x", "T y", "y = 2 * x", "twice")
total = cupy.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0", "total")
raw = cupy.RawKernel("", "raw")
cooperative = cupy.RawKernel("", "cooperative", enable_cooperative_groups=True)
faulty = cupy.RawKernel("", "faulty")
sum_bound_earlier = a.sum


class Inheriting(cupy.ElementwiseKernel):
    pass


class Overriding(cupy.ElementwiseKernel):
    def __call__(self, *arguments):
        return super().__call__(*arguments)

    @property
    def name(self):
        raise SystemExit("opprof ran the program's code")


class Array(cupy.ndarray):
    pass


def kernel_of(kernel_class, name):
    return kernel_class("T x", "T y", "y = x", name)


def elementwise_fusion():
    return cupy.fuse(kernel_name="fused")(lambda x, y: x * y + x)


def reducing_fusion():
    """Indexing makes CuPy give up on its first way of fusing, and trace again."""
    return cupy.fuse(kernel_name="fused")(lambda x, y: (x * y).sum(axis=0) + x[0])


def observe(code, nested=False):
    """What opprof and the device each saw of the statements."""
    simulated_cupy.take_launches()
    with opprof.profile(nested=nested) as run:
        exec(code, globals())
    profile = run.result()
    # CuPy puts the factors for cuBLAS into NumPy arrays.
    ops = {name: op for name, op in profile.ops.items() if name != "numpy.array"}
    return {
        "calls": {name: op.calls for name, op in ops.items()},
        "phases": {name: set(op.phases) - {"other"} or None for name, op in ops.items()},
        "levels": {
            (counter.name, counter.device): [int(value) for value in counter.values]
            for counter in profile.processes[0].counters
            if counter.name.startswith("CuPy")
        },
        "launches": simulated_cupy.take_launches(),
        "warnings": [each for each in profile.warnings if "cupy" in each.lower()],
    }


def hooked_words():
    """How many words in the data of CuPy's libraries point into opprof's."""
    maps = Path("/proc/self/maps").read_text()
    agent = r"(?:/opprof/instrument/_native\.|/memfd:opprof-agent)"
    ours = re.findall(rf"^(\w+)-(\w+) r-xp .*{agent}", maps, re.MULTILINE)
    count = 0
    for name, module in sys.modules.copy().items():
        if name.startswith("cupy") and str(vars(module).get("__file__")).endswith(".so"):
            start, _, end = Library(module.__file__).areas()[-1]
            words = numpy.frombuffer(ctypes.string_at(start, (end - start) // 8 * 8), numpy.uint64)
            for low, high in ours:
                count += int(((int(low, 16) <= words) & (words < int(high, 16))).sum())
    return count


def in_threads(work, count):
    threads = [threading.Thread(target=work) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def failure(work):
    try:
        work()
    except Exception:
        return traceback.format_exc()
    raise AssertionError("it did not fail")


def out_of_memory():
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(size=512)
    with cupy.cuda.using_allocator(pool.malloc):
        return batch + batch


def signature(function):
    try:
        return str(inspect.signature(function))
    except ValueError:
        return None


def behaviour():
    """All that a program could notice, but for speed."""
    results = [a + row, a.sum(), a.sum(0), a @ a, a.view(Array) + 1, twice(a), total(a, axis=1)]
    results += [elementwise_fusion()(a, a), reducing_fusion()(a, a), *divmod(a, a)]
    failing = [
        lambda: a + cupy.empty(3),
        lambda: a.sum(5),
        lambda: a @ cupy.empty((3, 3)),
        lambda: cupy.matmul(a, cupy.empty((3, 3))),
        lambda: cupy.add(a, a, unknown=1),
        lambda: cupy.add.__call__(a, numpy.ones(8)),
        lambda: [a + a, twice()],  # the sum is released with the exception under way
        lambda: faulty((1,), (1,), ()),
        lambda: cupy.get_default_memory_pool().malloc("much"),
        out_of_memory,
    ]
    functions = [cupy.ndarray.sum, cupy.ndarray.dot, cupy.cuda.MemoryPool.malloc]
    functions += [cupy.ufunc.__call__, cupy.RawKernel.__call__, cupy.cuda.get_allocator()]
    return {
        "results": [(type(each).__name__, each.shape, each.dtype.name) for each in results],
        "tracebacks": list(map(failure, failing)),
        "functions": [(id(each), hash(each), each.__doc__, signature(each)) for each in functions],
        "attributes": [list(vars(each)) for each in (*cupy.ndarray.__mro__, cupy.ufunc)],
        "pickles": [pickle.dumps(each) for each in (raw, cupy.ndarray.sum, cupy.ndarray, a)],
    }


class Listener(cupy.cuda.MemoryHook):
    """An independent account of the default pool's level."""

    name = "listener"

    def __init__(self):
        gc.collect()
        self.levels = []

    def malloc_postprocess(self, mem_size, **_):
        if mem_size:
            self.levels.append(cupy.get_default_memory_pool().used_bytes())

    free_postprocess = malloc_postprocess
