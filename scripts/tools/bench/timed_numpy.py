"""NumPy programs that start at once. `PROGRAM` runs one, and prints its own stopwatch's time."""

import sys
import time
from collections.abc import Callable

import numpy as np

Loop = tuple[Callable[[], object], int]  # an iteration, and how many of them are timed

generator = np.random.default_rng(0)


def perceptron() -> Loop:
    batch, first, second = (generator.random(shape) for shape in ((8, 64), (64, 64), (64, 10)))

    def iteration() -> None:
        scores = np.exp(np.tanh(batch @ first) @ second / 64)
        np.argmax(scores / scores.sum(1, keepdims=True), 1)

    return iteration, 15_000


def neighbours() -> Loop:
    points, queries = generator.random((2000, 32)), generator.random((4, 1, 32))
    return lambda: np.argsort(np.square(points - queries).sum(2)), 500


if __name__ == "__main__":
    iteration, count = globals()[sys.argv[1]]()
    iteration()
    start_ns = time.perf_counter_ns()
    for _ in range(count):
        iteration()
    print(time.perf_counter_ns() - start_ns)
