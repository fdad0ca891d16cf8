"""One rank of a gloo job: `ranks.py STEPS [SLOW_RANK]`. Its data comes from a DataLoader worker."""

import os
import sys
import time

import torch
import torch.distributed as dist


class Batches(torch.utils.data.Dataset):
    def __len__(self):
        return int(sys.argv[1])

    def __getitem__(self, index):
        return torch.ones(8, 64).cumsum(0)


dist.init_process_group("gloo")
is_slow = os.environ["RANK"] in sys.argv[2:]
model = torch.nn.Linear(64, 64)
for batch in torch.utils.data.DataLoader(
    Batches(), batch_size=None, num_workers=1, multiprocessing_context="fork"
):
    with torch.profiler.record_function("augment"):
        time.sleep(0.04 if is_slow else 0.002)
    model(batch).relu().sum().backward()
    dist.all_reduce(model.weight.grad)
dist.destroy_process_group()
