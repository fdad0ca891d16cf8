"""Data-parallel training on the CPU, with a hang or a slow rank. docs/jobs.md uses it:

pip install torch
opprof top -- torchrun --standalone --nproc-per-node 2 examples/distributed.py --hang
"""

import argparse
import time

import torch
import torch.distributed as dist
from torch import nn


def main() -> None:
    parser = argparse.ArgumentParser(description="Train on every rank. Start it with torchrun.")
    parser.add_argument("--hang", action="store_true", help="rank 0 blocks at step 100")
    parser.add_argument("--slow", action="store_true", help="rank 1 gets much larger batches")
    arguments = parser.parse_args()

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    layers = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 1))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.rand(4096 if arguments.slow and rank == 1 else 256, 256)
    for step in range(300):
        if arguments.hang and rank == 0 and step == 100:
            save_checkpoint()
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    dist.destroy_process_group()


def save_checkpoint() -> None:
    time.sleep(3600)  # stands for a write to storage that never answers


if __name__ == "__main__":
    main()
