"""Results that are joined piece by piece."""

from stopwatch import laps, main


def slow_1():
    import torch

    batch, weights = torch.ones(16, 128), torch.ones(128, 128)
    for _ in laps():
        outputs = torch.empty(0, 128)
        for _ in range(600):
            outputs = torch.cat([outputs, batch @ weights])  # blamed: slow_1


def cure_1():
    import torch

    batch, weights = torch.ones(16, 128), torch.ones(128, 128)
    for _ in laps():
        torch.cat([batch @ weights for _ in range(600)])


def slow_2():
    import numpy as np

    chunk = np.ones(1000)
    for _ in laps():
        signal = np.zeros(0)
        while len(signal) < 600_000:
            piece = np.sin(chunk)
            signal = np.append(signal, piece)  # blamed: slow_2


def cure_2():
    import numpy as np

    chunk = np.ones(1000)
    for _ in laps():
        np.concatenate([np.sin(chunk) for _ in range(600)])


def kv_cache():
    """The cache is read for every token, so it cannot be joined at the end."""
    import torch

    token = torch.ones(1, 512)
    for _ in laps():
        keys = token
        for _ in range(600):
            keys = torch.cat([keys, token])
            token @ keys.T


def in_paddle():
    import paddle

    batch = paddle.ones([16, 128])
    for _ in laps():
        outputs = batch
        for _ in range(400):
            outputs = paddle.concat([outputs, batch * 2])  # blamed: in_paddle


def kv_cache_in_paddle():
    import paddle

    token = paddle.ones([1, 512])
    for _ in laps():
        keys = token
        for _ in range(600):
            keys = paddle.concat([keys, token])
            paddle.matmul(token, keys, transpose_y=True)


main(globals())
