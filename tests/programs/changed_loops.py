"""Runs a loop of sleeping marks with one change, and prints its stopwatch's time for each round."""

import multiprocessing
import os
import sys
import threading
import time

import opprof

ROUNDS = 12
PLAIN = [("read", 4), ("mix", 6), ("scale", 4), ("gate", 4), ("project", 8), ("write", 4)]
CHANGES = {
    "added": [*PLAIN, ("rank", 60)],
    "more_calls": [*PLAIN, *[("project", 8)] * 7],
    "all_thrice": PLAIN * 3,
    "replaced": [("mix_again", 66) if name == "mix" else (name, ms) for name, ms in PLAIN],
    "pause": [*PLAIN, (None, 60)],
    "all_halved": [(name, ms / 2) for name, ms in PLAIN],
    "most_halved": [(name, ms if name == "project" else ms / 2) for name, ms in PLAIN],
    "most_doubled": [(name, ms if name == "project" else ms * 2) for name, ms in PLAIN],
}
change, *flags = sys.argv[1:]
unit_s = 0.004 if "slowly" in flags else 0.001


def one_round():
    for name, ms in CHANGES.get(change, PLAIN):
        if name is None:
            time.sleep(ms * unit_s)
        else:
            with opprof.op(name):
                time.sleep(ms * unit_s)


def loop():
    run_round = opprof.step()(one_round) if "steps" in flags else one_round
    times_ns = []
    together.wait()
    for _ in range(ROUNDS):
        start_ns = time.perf_counter_ns()
        run_round()
        times_ns.append(time.perf_counter_ns() - start_ns)
    os.write(1, "".join(f"{ns}\n" for ns in times_ns).encode())


def prefetch():
    while True:
        with opprof.op("prefetch"):
            time.sleep(0.004 if change == "plain" else 0.012)
        time.sleep(0.012 if change == "plain" else 0.016)


opprof.op("read")  # so that no round has to import the marks
if "background" in flags:
    threading.Thread(target=prefetch, daemon=True).start()
kind = multiprocessing.get_context("fork").Process if "processes" in flags else threading.Thread
others = [kind(target=loop) for _ in range(2 if {"threads", "processes"} & {*flags} else 0)]
together = multiprocessing.get_context("fork").Barrier(1 + len(others))
for each in others:
    each.start()
loop()
for each in others:
    each.join()
