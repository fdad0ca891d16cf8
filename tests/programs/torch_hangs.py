"""Hangs that need torch. A comment names each line that tests find.

Importing torch is slow, so one process does it and forks the others. It prints their pids.
"""

import os
import sys
import time
import traceback
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset

STEPS = 12


def join(rank, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)


def train(steps):
    for _ in range(steps):
        dist.all_reduce(torch.ones(4) * 2)  # all_reduce


def skips_a_step(rank, store):
    join(rank, store)
    train(STEPS - 1)
    Path(f"{store}.last").touch()
    train(1 - rank)
    dist.barrier()  # barrier


def save():
    time.sleep(3600)  # saving


def saves_for_ever(rank, store):
    join(rank, store)
    train(STEPS)
    if rank == 0:
        save()
    first = dist.all_reduce(torch.ones(4), async_op=True)  # first asynchronous
    second = dist.broadcast(torch.ones(4), 0, async_op=True)  # second asynchronous
    third = dist.all_reduce(torch.ones(4), async_op=True)  # third asynchronous
    print("made", dist.group.WORLD._get_sequence_number_for_group(), file=sys.stderr)
    for work in (first, second, third):
        work.wait()  # waiting


def serves(rank, store):
    join(rank, store)
    train(STEPS)
    if rank == 0:
        os.read(os.pipe()[0], 1)
    dist.broadcast(torch.ones(4), 0)


def parallel_op_after_a_fork():
    torch.set_num_threads(2)
    torch.ones(1_000_000).exp()
    if os.fork() == 0:
        torch.empty(1_000_000).sigmoid()  # OpenMP's threads are gone
    os.wait()


class Samples(Dataset):
    def __init__(self, at_second_sample):
        self.at_second_sample = at_second_sample

    def __len__(self):
        return 100

    def __getitem__(self, index):
        if index == 1:
            self.at_second_sample()
        return index


def load(at_second_sample):
    # With a timeout, torch does not look for dead workers until that has passed.
    loader = DataLoader(
        Samples(at_second_sample), num_workers=2, timeout=3600, multiprocessing_context="fork"
    )
    for batch in loader:  # loading
        batch + 1


def worker_dies():
    load(lambda: os._exit(0))


def worker_is_slow():
    load(lambda: time.sleep(3600))


def fork(rank, function, *arguments):
    if rank is not None:
        os.environ["RANK"] = str(rank)
    if (pid := os.fork()) == 0:
        try:
            function(*arguments)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    os.environ.pop("RANK", None)
    return pid


if __name__ == "__main__":
    folder, *cases = sys.argv[1:]
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    for case in cases:
        function = globals()[case]
        if function.__code__.co_argcount:
            pids = [fork(rank, function, rank, f"{folder}/{case}") for rank in range(2)]
        else:
            pids = [fork(None, function)]
        print(case, *pids, flush=True)
    sys.stdin.read()
