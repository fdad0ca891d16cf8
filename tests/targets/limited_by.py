"""Programs with one plain limit each. For each name on stdin: a second of it, then a line."""

import sys
import time

import torch

torch.set_num_threads(1)
large, tiny, image = torch.rand(384, 384), torch.rand(4), torch.rand(256, 256)


def compute():
    large @ large


def dispatch():
    tiny + tiny + tiny + tiny + tiny + tiny + tiny + tiny


def python():
    sum(range(20_000))
    tiny + tiny


def sleeping():
    time.sleep(0.01)
    tiny + tiny


def fft():
    torch.fft.fft2(image)


def repeat(step, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        step()


if __name__ == "__main__":
    repeat(globals()[sys.argv[1]], 1.5)
