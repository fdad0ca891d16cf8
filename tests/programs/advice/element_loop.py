"""Loops over single elements and rows, and torch.tensor() of a list of arrays."""

from stopwatch import laps, main


def slow_1():
    import torch

    scores, labels, weights = torch.rand(300), torch.rand(300), torch.rand(256, 256)
    for _ in laps():
        weights @ weights
        errors = torch.empty(300)
        for at in range(300):
            errors[at] = (scores[at] - labels[at]).abs()  # blamed: slow_1


def cure_1():
    import torch

    scores, labels, weights = torch.rand(300), torch.rand(300), torch.rand(256, 256)
    for _ in laps():
        weights @ weights
        (scores - labels).abs()


def slow_2():
    import numpy as np

    points, weights = np.ones((2000, 8)), np.ones((200, 200))
    for _ in laps():
        np.matmul(weights, weights)
        [np.sqrt(np.dot(point, point)) for point in points]  # blamed: slow_2


def cure_2():
    import numpy as np

    points, weights = np.ones((2000, 8)), np.ones((200, 200))
    for _ in laps():
        np.matmul(weights, weights)
        np.sqrt(np.einsum("ij,ij->i", points, points))


def list_of_arrays():
    import numpy as np
    import torch

    frames = [np.ones(2000, np.float32) for _ in range(32)]
    for _ in laps():
        torch.tensor(frames).sum()  # blamed: list_of_arrays


main(globals())
