"""Models that are only evaluated, and record a graph all the same."""

import contextlib

from stopwatch import laps, main


def _policy(*, records):
    import torch

    layers = [each for _ in range(4) for each in (torch.nn.Linear(32, 32), torch.nn.Tanh())]
    model, state = torch.nn.Sequential(*layers).eval(), torch.randn(1, 32)
    with contextlib.nullcontext() if records else torch.inference_mode():
        for _ in laps():
            for _ in range(100):
                model(state)  # blamed: slow_1


def slow_1():
    _policy(records=True)


def cure_1():
    _policy(records=False)


def _recurrence(*, records):
    import paddle

    paddle.set_device("cpu")
    weight, start = paddle.create_parameter([16, 16], "float32"), paddle.ones([1, 16])
    with contextlib.nullcontext() if records else paddle.no_grad():
        for _ in laps():
            state = start
            for _ in range(200):
                state = paddle.tanh(paddle.matmul(state, weight) + start)  # blamed: slow_2


def slow_2():
    _recurrence(records=True)


def cure_2():
    _recurrence(records=False)


main(globals())
