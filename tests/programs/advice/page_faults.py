"""malloc gives large results back to the kernel, which has to clear fresh pages for the next."""

from stopwatch import laps, main

ENVIRONMENTS = {"cure_2": {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4294967296"}}


def slow_1():
    import torch

    activations = torch.ones(10_000_000)
    for _ in laps():
        activations.relu()  # blamed: slow_1


def cure_1():
    import torch

    activations, result = torch.ones(2, 10_000_000)
    for _ in laps():
        torch.clamp_min(activations, 0, out=result)


def slow_2():
    import numpy as np

    a, b = np.ones((2, 400_000))
    for _ in laps():
        (np.abs(a) + np.abs(b), np.sqrt(a), np.square(b))  # blamed: slow_2


cure_2 = slow_2

main(globals())
