"""For each number on stdin, runs that many torch ops and prints its resident kB."""

import re
import sys
from pathlib import Path

import torch

x = torch.ones(8)
for line in sys.stdin:
    for _ in range(int(line)):
        x.neg_()
    print(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1], flush=True)
raise ValueError("the program's own failure")
