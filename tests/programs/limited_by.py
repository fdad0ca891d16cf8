"""Profiles a loop for each plain limit, and saves each as NAME.opprof in the given folder."""

import os
import subprocess
import sys
import time
from pathlib import Path

import torch

import opprof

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
    time.sleep(0.02)
    tiny + tiny


def fft():
    torch.fft.fft2(image)


def record(name, step):
    step()
    with opprof.profile() as run:
        deadline = time.monotonic() + 0.4
        while time.monotonic() < deadline:
            step()
    run.result().save(Path(sys.argv[1], f"{name}.opprof"))


for each in (compute, dispatch, python, sleeping, fft):
    record(each.__name__, each)

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
hog = subprocess.Popen(["sh", "-c", "while :; do :; done"])
try:
    record("starved", compute)
finally:
    hog.kill()
    hog.wait()
