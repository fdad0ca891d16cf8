"""Half precision that the CPU has to emulate, and float64 that has crept in from NumPy."""

import platform
from pathlib import Path

from stopwatch import laps, main


def why_not_here(is_quiet):
    if platform.machine() != "x86_64":
        return "FLOPs are counted on x86-64 only"
    return "this CPU has float16" if "_fp16" in Path("/proc/cpuinfo").read_text() else None


def _filters(dtype):
    import torch

    dtype = getattr(torch, dtype)
    model = torch.nn.Sequential(torch.nn.Conv2d(16, 32, 3), torch.nn.GELU()).to(dtype)
    images = torch.randn(2, 16, 48, 48, dtype=dtype)
    with torch.inference_mode():
        for _ in laps():
            model(images)  # blamed: slow_1


def slow_1():
    _filters("float16")


def cure_1():
    _filters("float32")


def _spectra(*, casts):
    import numpy as np
    import torch

    frames, window = torch.randn(96, 512), torch.from_numpy(np.hanning(512))
    window = window.float() if casts else window
    for _ in laps():
        windowed = frames * window  # blamed: slow_2
        similar = windowed @ windowed.T
        (similar @ windowed).tanh().softmax(1)


def slow_2():
    _spectra(casts=False)


def cure_2():
    _spectra(casts=True)


def half_layer():
    """torch's kernel for this is only a few times slower than float32's."""
    import torch

    layer, tokens = torch.nn.Linear(384, 1536).half(), torch.randn(120, 384).half()
    with torch.inference_mode():
        for _ in laps():
            layer(tokens)  # blamed: half_layer


def half_in_numpy():
    import numpy as np

    embeddings = np.ones((128, 256), np.float16)
    for _ in laps():
        embeddings @ embeddings.T  # blamed: half_in_numpy


def mixed_in_numpy():
    import numpy as np

    inputs, weights = np.ones((128, 128), np.float32), np.ones((128, 128))
    for _ in laps():
        np.tanh(inputs @ weights)  # blamed: mixed_in_numpy


main(globals())
