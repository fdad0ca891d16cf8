"""How many of CUPTI's records the collector takes on one core, and in how much memory.

The records are simulated by the tests' fake driver, and walked by the real CUPTI. Half are
launches, and half are kernels with 200 names of 300 bytes. The time is that spent in the callbacks.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import opprof
from tests.support.gpu import building
from tools.bench.figure import Figure

_PAIRS, _ROUNDS = 1_000_000, 10
_PROGRAM = """
import ctypes, re, sys, time, opprof
from tests.support.gpu import cuda
cuda.init()
flood = cuda.cupti().fake_flood
flood.restype = ctypes.c_uint64
names = (ctypes.c_char_p * 200)(*(b"%0300d" % number for number in range(200)))
pairs, rounds, pause_s = map(eval, sys.argv[1:])
for _ in range(rounds):
    with opprof.op("work"):
        spent_ns = flood(pairs, names, len(names))
    print(spent_ns, re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1])
    time.sleep(pause_s)
"""


def measure() -> Iterator[Figure]:
    spent_ns, resident_kb, profile = _flood(_PAIRS, _ROUNDS, 0)
    assert profile.gpu is not None and profile.gpu.kernels.calls == _PAIRS * _ROUNDS
    rate = 2 * _PAIRS / statistics.median(spent_ns) * 1e3
    yield Figure("records a second (simulated)", rate, " M", at_least=2)
    growth_mb = (resident_kb[-1] - resident_kb[0]) / 1e3
    yield Figure("growth from 2M to 20M records", growth_mb, " MB", at_most=5)

    began = time.monotonic()
    _, _, profile = _flood(2000, 500, 0.01)
    assert profile.gpu is not None
    remark = f"at {2 * profile.gpu.kernels.calls / (time.monotonic() - began) / 1e3:.0f}k records/s"
    share = profile.gpu.unattributed_ns / profile.gpu.total_ns
    yield Figure("work that the viewer gave to no op", share * 100, " %", remark)


def _flood(pairs: int, rounds: int, pause_s: float) -> tuple[list[int], list[int], opprof.Profile]:
    environment = os.environ | building.environment(building.build_fakes())
    with tempfile.NamedTemporaryFile() as snapshot:
        record = [sys.executable, "-m", "opprof", "record", "-o", snapshot.name, "--"]
        program = [sys.executable, "-c", _PROGRAM, *map(str, (pairs, rounds, pause_s))]
        output = subprocess.run(record + program, env=environment, capture_output=True, check=True)
        figures = list(map(int, output.stdout.split()))
        return figures[::2], figures[1::2], opprof.load(snapshot.name)
