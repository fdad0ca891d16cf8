"""How much the profiled process grows."""

import os
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.figure import Figure

_TORCH_OPS = """
import torch
x = torch.ones(8)
for _ in range({count}):
    x.add_(1)
"""

# Every thread slot, ring, stack level, row and name.
EVERY_TABLE_FULL = """
import threading, opprof
def nest(depth):
    with opprof.op("deep"):
        depth and nest(depth - 1)
def work(number):
    for index in range(70_000 if number < 9 else 300):
        with opprof.op(f"{index % 9000:0130}"):
            pass
    nest(130)
    ready.release()
    done.wait()
ready, done = threading.Semaphore(0), threading.Event()
for number in range(520):
    threading.Thread(target=work, args=(number,), daemon=True).start()
    ready.acquire()
"""

PRINT_RESIDENT_KB = """
print(next(line for line in open("/proc/self/status") if line.startswith("VmRSS")).split()[1])
"""


def measure() -> Iterator[Figure]:
    programs = {
        "after 100,000 torch ops": _TORCH_OPS.format(count=100_000),
        "after 10,000,000 torch ops": _TORCH_OPS.format(count=10_000_000),
        "with every table full": EVERY_TABLE_FULL,
    }
    record = [sys.executable, "-m", "opprof", "record", "-o", os.devnull, "--"]
    for name, program in programs.items():
        command = [sys.executable, "-c", program + PRINT_RESIDENT_KB]
        plain, profiled = (
            int(subprocess.run(each, capture_output=True, check=True).stdout)
            for each in (command, record + command)
        )
        yield Figure(name, (profiled - plain) * 1024 / 1e6, " MB", at_most=64)
