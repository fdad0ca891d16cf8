"""Runs N torch ops, and then ends in the given way."""

import os
import signal
import sys

import torch

x = torch.ones(8)
for _ in range(int(sys.argv[1])):
    x.neg_()
if sys.argv[2] == "_exit":
    os._exit(7)
os.kill(os.getpid(), signal.Signals[sys.argv[2]])
signal.pause()
