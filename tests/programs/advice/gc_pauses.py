"""The collector scans a large heap again and again."""

import gc

from stopwatch import laps, main


def _serve(vocabulary_is_frozen):
    import numpy as np

    vocabulary = {number: [number] for number in range(300_000)}
    if vocabulary_is_frozen:
        gc.freeze()
        gc.set_threshold(200_000, 20, 100)
    weights = np.ones((64, 64))
    for _ in laps():
        candidates = [[token] for token in range(100_000)]  # blamed: slow_1
        np.tanh(weights @ weights) * len(candidates) / len(vocabulary)


def slow_1():
    _serve(vocabulary_is_frozen=False)


def cure_1():
    _serve(vocabulary_is_frozen=True)


def slow_2():
    import torch

    layer, batch = torch.nn.Linear(512, 512), torch.ones(512, 512)
    for _ in laps():
        layer(batch).sum().backward()
        gc.collect()  # blamed: slow_2


def cure_2():
    import torch

    layer, batch = torch.nn.Linear(512, 512), torch.ones(512, 512)
    for _ in laps():
        layer(batch).sum().backward()


main(globals())
