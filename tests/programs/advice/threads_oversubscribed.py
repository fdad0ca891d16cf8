"""More threads than CPUs. Each program chooses its CPUs, so that it is the same everywhere."""

import os

from stopwatch import laps, main

ENVIRONMENTS = {"slow_2": {"OPENBLAS_NUM_THREADS": "2"}}


def why_not_here(is_quiet):
    return "there is only one CPU" if len(os.sched_getaffinity(0)) < 2 else None


def _keep_to_cpus(count):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def _infer(threads):
    _keep_to_cpus(1)
    import torch

    torch.set_num_threads(threads)
    layer, batch = torch.nn.Linear(128, 128).requires_grad_(False), torch.ones(512, 128)
    for _ in laps():
        layer(batch).relu()


def slow_1():
    _infer(threads=32)


def cure_1():
    _infer(threads=1)


def slow_2():
    """Each of two processes has a pool for both CPUs."""
    _keep_to_cpus(2)
    import numpy as np

    child = os.fork()
    weights = np.ones((400, 400))
    for _ in laps():
        weights @ weights
    if child:
        os.waitpid(child, 0)


cure_2 = slow_2

main(globals())
