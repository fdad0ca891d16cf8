"""Programs whose memory rises: `memory_cases.py CASE [ARGUMENT]`. Only some of them leak."""

import collections
import ctypes
import itertools
import os
import signal
import sys
import time

import opprof

_PAUSE_S = 0.005  # gives opprof time to see each level, however fast the machine is


def steps(count):
    for step in range(1, count + 1):
        with opprof.step():
            yield step
            time.sleep(_PAUSE_S)


def keeps_losses(ending):
    """Each loss holds its graph, and with it 1 MiB from the layer `1`."""
    import torch
    from torch import nn

    net = nn.Sequential(nn.Linear(8, 512), nn.Tanh(), nn.Linear(512, 1))
    batch, losses = torch.ones(512, 8), []
    for _ in range(120):
        loss = net(batch).sum()
        losses.append(loss.item() if ending == "cured" else loss)
        time.sleep(_PAUSE_S / 5)
    if ending == "killed":
        os.kill(os.getpid(), signal.SIGKILL)


def keeps_bytes():
    import numpy as np

    vector, log = np.ones(100), []
    for _ in steps(200):
        log.append((vector @ vector, b"x" * 500_000))


def fills_a_window():
    """A sliding KV cache, which is full after a third of the run."""
    import numpy as np

    window = collections.deque(maxlen=100)
    for step in steps(300):
        window.append(np.ones(125_000) * step)


def fills_a_static_cache():
    import numpy as np

    cache, row = np.empty((200, 125_000)), np.ones(125_000)
    for step in steps(200):
        np.multiply(row, step, out=cache[step - 1])


def serves_requests():
    """Each request has a cache of its own, and the run ends in the middle of one."""
    import numpy as np

    cache = []
    for step in steps(295):
        if step % 60 == 0:
            cache.clear()
        cache.append(np.ones(125_000) * step)


def holds_one_array():
    """Runs until it is ended."""
    import numpy as np

    vector = np.ones(125_000)
    for step in itertools.count():
        vector = vector + step
        time.sleep(_PAUSE_S)


def on_a_gpu(library):
    """The library stands for torch's CUDA allocator."""
    cuda = ctypes.CDLL(library)
    cuda.report_block.argtypes = (ctypes.c_void_p, ctypes.c_int64)
    import torch

    vector = torch.ones(3)
    for step in steps(100):
        cuda.report_block(step, 1_000_000)
        cuda.report_block(1 << 20, 50_000_000)
        vector.sum()
        cuda.report_block(1 << 20, -50_000_000)


globals()[sys.argv[1]](*sys.argv[2:])
