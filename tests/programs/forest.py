"""Most of the time is in one call of a library that opprof has no adapter for."""

import time

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor


def checksum(rounds):
    total = 0
    for number in range(rounds):
        total += number % 7
    return total


features = np.random.default_rng(1).random((6000, 12))
targets = features.sum(axis=1)
start = time.perf_counter()
checksum(2_000_000)
middle = time.perf_counter()
ExtraTreesRegressor(30).fit(features, targets)  # fits
end = time.perf_counter()
np.sum(targets)
print((end - middle) / (end - start))
