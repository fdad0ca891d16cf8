"""Trains in torch with no mark: `torch_training.py CASE [FOLDER]`."""

import os
import sys
import time
import traceback

import torch
from torch.utils.data import DataLoader

torch.manual_seed(0)
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.Tanh(), torch.nn.Linear(512, 8))


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        time.sleep(0.01)
        return torch.full([256], index / 12)


def train(network, optimizer, batch):
    optimizer.zero_grad()
    loss = network(batch).square().mean()
    loss.backward()
    optimizer.step()
    return loss


def plain():
    """Prints the time of the whole loop. Building the optimizer imports much, and is no step."""
    optimizer = torch.optim.Adam(model.parameters())
    start = time.perf_counter()
    for _ in range(50):
        train(model, optimizer, torch.randn(64, 256))
    print(time.perf_counter() - start)


def traced():
    """Writes a trace of the steps that opprof records."""
    optimizer = torch.optim.SGD(model.parameters())
    with torch.profiler.profile() as profiler:
        for batch in DataLoader(Samples(), batch_size=2):
            train(model, optimizer, batch)
    profiler.export_chrome_trace(f"{sys.argv[2]}/trace.json")


def distributed():
    rank = int(os.fork() == 0)
    store = f"file://{sys.argv[2]}/store"
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    shared = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(shared.parameters())
    for _ in range(8):
        optimizer.zero_grad()
        loss = shared(torch.ones(2, 256)).sum()
        time.sleep(0.25 * rank)
        loss.backward()
        optimizer.step()
    torch.distributed.barrier()
    if rank == 0:
        os.wait()
        print(os.getpid(), flush=True)
    os._exit(0)


def observable():
    """Prints all that the hooks could change: tracebacks, results and compiled graphs."""

    def fail(*_):
        raise KeyError(len(traceback.extract_stack()))

    class Broken(Samples):
        __getitem__ = __len__ = fail

    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    hooked = model(torch.ones(256)).sum()
    hooked.register_hook(fail)
    for attempt in (
        lambda: next(iter(DataLoader(Broken(), sampler=[0]))),
        lambda: next(iter(DataLoader(Broken(), shuffle=True))),
        hooked.backward,
        lambda: optimizer.step(fail),
        lambda: model(torch.ones(1, 3, dtype=torch.int64)),
        lambda: torch.distributed.all_reduce(hooked),
    ):
        try:
            attempt()
        except Exception:
            print(traceback.format_exc())

    def print_graph(graph, inputs):
        print(graph.code)
        return graph.forward

    compiled_train = torch.compile(train, backend=print_graph)
    compiled = torch.compile(model, backend=print_graph)
    for batch in DataLoader(Samples(), batch_size=4):
        print(compiled_train(model, optimizer, batch).item())
    for batch in DataLoader(Samples(), batch_size=4):
        print(train(compiled, optimizer, batch).item())
        compiled.eval()
        compiled(batch).sin()
        compiled.train()


globals()[sys.argv[1]]()
