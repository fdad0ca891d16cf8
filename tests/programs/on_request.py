"""Functions for a pool's worker. As a program: a rank that runs ops for as long as its launcher."""

import os
import sys
import time

import opprof


def mark(count):
    for _ in range(count):
        with opprof.op("work"):
            pass
    return os.getpid()


def is_watched():
    if package := getattr(sys.__spec__, "_opprof_agent", None):
        return bool(package.module("agent")._viewers)
    return False


if __name__ == "__main__":
    launcher = os.getppid()
    os.write(1, f"{os.environ['RANK']}, {os.getpid()}\n".encode())
    while os.getppid() == launcher:
        mark(1)
        time.sleep(0.01)
