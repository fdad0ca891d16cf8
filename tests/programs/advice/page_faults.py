"""malloc gives large results back to the kernel, which has to clear fresh pages for the next."""

from stopwatch import laps, main

ENVIRONMENTS = {"cure_1": {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4294967296"}}


def slow_1():
    import torch

    activations = torch.ones(10_000_000)
    for _ in laps():
        activations.relu()  # blamed: slow_1


cure_1 = slow_1


def slow_2():
    import numpy as np

    a, b = np.ones((2, 400_000))
    for _ in laps():
        (np.abs(a) + np.abs(b), np.sqrt(a), np.square(b))  # blamed: slow_2


def cure_2():
    import numpy as np

    a, b, first, second, third = np.ones((5, 400_000))
    for _ in laps():
        np.add(np.abs(a, out=first), np.abs(b, out=second), out=first)
        np.sqrt(a, out=second)
        np.square(b, out=third)


main(globals())
