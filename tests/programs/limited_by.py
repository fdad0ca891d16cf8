"""Arguments: a folder, and names of bottlenecks. Saves a profile of each there, as NAME.opprof."""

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


def record_starved():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    hog = subprocess.Popen(["sh", "-c", "while :; do :; done"])
    try:
        record("starved", compute)
    finally:
        hog.kill()
        hog.wait()


STEPS = {step.__name__: step for step in (compute, dispatch, python, sleeping, fft)}
for name in sys.argv[2:]:
    if name == "starved":
        record_starved()
    else:
        record(name, STEPS[name])
