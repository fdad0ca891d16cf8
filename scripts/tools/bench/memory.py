"""How much the profiled process grows."""

import os
import subprocess
import sys
from collections.abc import Iterator

from tests.support.memory_programs import EVERY_TABLE_FULL, PRINT_RESIDENT_KB
from tools.bench.figure import Figure

_TORCH_OPS = """
import torch
x = torch.ones(8)
for _ in range({count}):
    x.add_(1)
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
