"""Programs that keep tensors from every step. Their cures keep only numbers."""

import time

from stopwatch import laps, main

_SECONDS, _LAPS = 1.5, 150
_PAUSE_S = 0.004  # keeps a fast machine from taking gigabytes


def train(keep):
    import torch
    from torch import nn

    first, last = nn.Linear(64, 512), nn.Linear(512, 1)
    history = []
    for _ in laps(_SECONDS, _LAPS):
        hidden = first(torch.ones(512, 64)).relu()  # blamed: slow_1
        history.append(keep(last(hidden).mean()))
        time.sleep(_PAUSE_S)


def slow_1():
    train(lambda loss: loss)


def cure_1():
    train(lambda loss: loss.item())


def search(keep):
    import numpy as np

    documents, best = np.ones((4096, 8)), {}
    for query in laps(_SECONDS, _LAPS):
        scores = documents @ np.ones((8, 32))  # blamed: slow_2
        best[query] = keep(scores[:5, 0])
        time.sleep(_PAUSE_S)


def slow_2():
    search(lambda view: view)


def cure_2():
    search(lambda view: view.copy())


main(globals())
