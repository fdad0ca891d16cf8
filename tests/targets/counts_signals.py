"""Prints each signal that it gets, until its input ends."""

import os
import signal
import sys

for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, lambda got, _: os.write(1, f"{signal.Signals(got).name}\n".encode()))
print("ready", flush=True)
sys.stdin.read()
