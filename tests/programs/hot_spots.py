"""A pure-Python hot spot between ops, which times itself. Beside it a monitor thread sleeps.

Arguments: seconds for each part, and the parts to run. `long` has ops of 60 ms, and `tiny` ops of
a few microseconds, each with a hot spot as long as its ops.
"""

import json
import sys
import threading
import time
from collections import Counter
from functools import wraps

import opprof

spent = Counter()


def timed(function):
    def call(*arguments):
        began = time.perf_counter()
        function(*arguments)
        spent[function.__name__] += time.perf_counter() - began

    return wraps(function)(call)


def monitor():
    while True:
        time.sleep(0.25)


def count_for(seconds):
    total, until = 0, time.perf_counter() + seconds
    while time.perf_counter() < until:
        total += 1


@timed
def long_hot_spot():
    count_for(0.06)


@timed
def long_op():
    with opprof.op("long"), opprof.phase("compute"):
        count_for(0.06)


@timed
def tiny_hot_spot():
    count_for(0.0001)


@timed
def tiny_ops():
    for _ in range(10):
        with opprof.op("tiny"):
            count_for(0.00001)


PARTS = {"long": (long_op, long_hot_spot), "tiny": (tiny_ops, tiny_hot_spot)}

threading.Thread(target=monitor, name="monitor", daemon=True).start()
print("ready", flush=True)
for part in sys.argv[2:]:
    until = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < until:
        for each in PARTS[part]:
            each()
with opprof.op("last"):
    pass
print(json.dumps(spent))
