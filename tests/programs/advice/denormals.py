"""Denormal numbers in square roots and logarithms, which both Intel and AMD run slowly."""

import platform

from stopwatch import laps, main


def why_not_here(is_quiet):
    return None if platform.machine() == "x86_64" else "denormals are watched only on x86-64"


def _normalise(*, flushes):
    import torch

    class Normalise(torch.nn.Module):
        def __init__(self, variance):
            super().__init__()
            self.variance = torch.full((256, 256), variance)

        def forward(self, x):
            deviation = self.variance.sqrt()  # blamed: slow_1
            return x / (deviation + 1)

    model = torch.nn.Sequential(Normalise(0.5), Normalise(1e-40), Normalise(0.25))
    if flushes:
        torch.set_flush_denormal(True)
        model[1].variance.zero_()
    x = torch.ones(256, 256)
    for _ in laps():
        model(x)


def slow_1():
    _normalise(flushes=False)


def cure_1():
    _normalise(flushes=True)


def _likelihoods(floor):
    """Probabilities that have been multiplied until they are denormal."""
    import torch

    priors = torch.full((20_000,), 1e-3)
    joint = (priors**13).clamp(min=floor)
    for _ in laps():
        baseline = torch.log(priors)
        torch.log(joint).sub(baseline).sum()  # blamed: slow_2


def slow_2():
    _likelihoods(floor=0)


def cure_2():
    _likelihoods(floor=1e-37)


main(globals())
