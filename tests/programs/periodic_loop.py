"""A loop whose lines, layers and shapes recur with periods of 1, 2, 16 and 256.

A sampler that counted calls or time would lock onto some of them. It prints how often each ran.
"""

import json
import sys
from collections import Counter

import torch

torch.set_num_threads(1)
model = torch.nn.Sequential(*(torch.nn.Hardtanh() for _ in range(4)))
small, medium, large = torch.ones(4), torch.ones(2048), torch.ones(32768)
turns = Counter()

for turn in range(int(sys.argv[1])):
    torch.neg(small)  # always
    turns["always"] += 1
    if turn % 2:
        torch.neg(medium)  # odd
        turns["odd"] += 1
    if turn % 16 == 0:
        torch.neg(large)  # sixteenth
        turns["sixteenth"] += 1
    if turn % 256 < 64:
        model(small)
        turns["model"] += 1
print(json.dumps(turns))
