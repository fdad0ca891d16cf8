"""Large kernels on one thread, though there is a second core."""

import os
import time

from stopwatch import laps, main

ENVIRONMENTS = {"cure_1": {"OMP_NUM_THREADS": "2"}, "cure_2": {"OPENBLAS_NUM_THREADS": "2"}}


def why_not_here(is_quiet):
    from opprof import procfs
    from opprof.sampler.system.environment import count_cores

    if not is_quiet:
        return "it needs an idle core, which other tests may take"
    cpus = _two_cpus()
    before_ns = procfs.idle_times_ns()
    time.sleep(0.5)
    idle_ns = sum(procfs.idle_times_ns()[cpu] - before_ns[cpu] for cpu in cpus)
    return None if count_cores(cpus) == 2 and idle_ns > 0.8e9 else "there are no two idle cores"


def _two_cpus():
    return set(sorted(os.sched_getaffinity(0))[:2])


def slow_1():
    os.sched_setaffinity(0, _two_cpus())
    import torch

    layer, images = torch.nn.Conv2d(64, 64, 3).requires_grad_(False), torch.ones(4, 64, 32, 32)
    for _ in laps():
        layer(images).relu()


def slow_2():
    os.sched_setaffinity(0, _two_cpus())
    import numpy as np

    documents, queries, scores = np.ones((3, 600, 600))
    for _ in laps():
        np.matmul(documents, queries, out=scores).argmax(axis=1)


cure_1, cure_2 = slow_1, slow_2

main(globals())
