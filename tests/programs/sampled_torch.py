"""Ops of a few microseconds, a long one, and a pure-Python hot spot between them.

It runs for as many seconds as its argument says, or else until its input ends.
"""

import json
import os
import select
import sys
import time
from collections import Counter

import torch

torch.set_num_threads(1)
layers = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.ReLU())
small, large = torch.ones(1, 16), torch.ones(300, 300)


def hot_spot():
    total = 0
    for number in range(10_000):
        total += number * number


def tiny_ops():
    for _ in range(20):
        layers(small)


def long_op():
    large @ large


def is_done():
    if len(sys.argv) > 1:
        return spent.total() > float(sys.argv[1])
    return select.select([0], [], [], 0)[0]


tiny_ops()  # the first call is slow
spent = Counter()
while not is_done():
    for part in (hot_spot, tiny_ops, long_op):
        began = time.perf_counter()
        part()
        spent[part.__name__] += time.perf_counter() - began
print(json.dumps(spent), flush=True)
os._exit(0)  # torch takes a second to shut down
