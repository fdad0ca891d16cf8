"""Prints a lot once the first file exists, and then creates the second."""

import os
import sys
import time
from pathlib import Path

import opprof

go, done, lines = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
print(f"waiting as {os.getpid()}.")
while not go.exists():
    time.sleep(0.02)
for number in range(lines):
    with opprof.op("print"):
        print(f"line {number:07} " + "x" * 86)
sys.stdout.flush()
done.touch()
