"""Another thread runs Python, so the loop waits for the GIL each time that an op gives it up."""

import multiprocessing
import re
import threading

from stopwatch import laps, main

_Process = multiprocessing.get_context("fork").Process


def _tokenise():
    text = "a b " * 10_000
    while True:
        re.sub(r"\w+", "token", text)  # blamed: slow_1


def _infer(worker):
    import numpy as np

    worker(target=_tokenise, daemon=True).start()
    weights = np.full((300, 300), 0.001)
    for _ in laps():
        np.tanh(weights @ weights).sum()


def slow_1():
    _infer(threading.Thread)


def cure_1():
    _infer(_Process)


def _poll(is_done):
    while not is_done: pass  # fmt: skip  # noqa: E701  # blamed: slow_2


def _train(beside):
    import torch

    layer, batch = torch.nn.Linear(512, 512), torch.ones(256, 512)
    layer(batch).sum().backward()
    threading.Thread(target=beside, daemon=True).start()
    for _ in laps():
        layer(batch).relu().sum().backward()


def slow_2():
    _train(lambda: _poll([]))


def cure_2():
    _train(threading.Event().wait)


main(globals())
