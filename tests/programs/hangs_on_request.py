"""One rank of a gloo job. Rank 1 hangs once the file that the argument names exists."""

import os
import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
while True:
    dist.all_reduce(torch.ones(4) * 2)  # all_reduce
    time.sleep(0.05)
    if dist.get_rank() == 1 and os.path.exists(sys.argv[1]):
        time.sleep(3600)  # hanging
