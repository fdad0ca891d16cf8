"""Loops that one cause holds up. Each prints its own figures as JSON."""

import gc
import json
import mmap
import os
import resource
import sys
import threading
import time
from pathlib import Path

import numpy as np

import opprof


def work():
    return np.ones((32, 32)) @ np.ones((32, 32))


def collections():
    """The heap grows with each step, so the collector starts full collections by itself."""
    edges_ns, kept = [], [[each] for each in range(400_000)]
    gc.collect()
    gc.callbacks.append(lambda *_: edges_ns.append(time.monotonic_ns()))
    for _ in range(600):
        with opprof.step():
            work()
            kept.append([[each] for each in range(1000)])
            work()
    return {"collections_ns": np.diff(edges_ns)[::2].tolist()}


def gil():
    def spin():
        while is_running:  # spins
            pass

    is_running = True
    thread = threading.Thread(target=spin, name="feeder")
    thread.start()
    for _ in range(100):
        with opprof.step():
            work()
            time.sleep(1e-4)
    is_running = False
    return {"holder": thread.native_id}


def faults():
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for step in range(30):
        with opprof.step():
            for _ in range(60 if step == 20 else 2):
                with mmap.mmap(-1, 8 << 20) as fresh:
                    np.frombuffer(fresh, np.uint8)[::4096] += 1
    return {"faults": resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before}


def busy():
    """Moves itself into the cgroup, so that its imports are not held back."""
    Path(sys.argv[2]).write_text(str(os.getpid()))
    large = np.ones((200, 200))
    until = time.monotonic() + 1.5
    while time.monotonic() < until:
        with opprof.step():
            large @ large
    return {}


print(json.dumps(globals()[sys.argv[1]]()))
