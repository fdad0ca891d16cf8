"""Loops that wait for their loader: for reads from slow storage, and for rows of a tensor."""

import time

from stopwatch import laps, main


def train_on_files(**options):
    import torch

    class RemoteFiles(torch.utils.data.Dataset):
        def __len__(self):
            return 100_000

        def __getitem__(self, index):
            time.sleep(0.002)
            return torch.ones(64)

    model = torch.nn.Sequential(*(torch.nn.LayerNorm(64) for _ in range(200)))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    loader = torch.utils.data.DataLoader(RemoteFiles(), batch_size=8, **options)
    for _, batch in zip(laps(1.5), loader, strict=False):  # blamed slow_1
        optimizer.zero_grad()
        model(batch).mean().backward()
        optimizer.step()


def slow_1():
    train_on_files()


def cure_1():
    train_on_files(num_workers=4, persistent_workers=True)


def table_and_model():
    import torch

    layers = [torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1)]
    return torch.rand(4096, 64), torch.rand(4096, 1), torch.nn.Sequential(*layers)


def slow_2():
    from torch.utils.data import DataLoader, TensorDataset

    inputs, labels, model = table_and_model()
    loader = DataLoader(TensorDataset(inputs, labels), batch_size=256, shuffle=True)
    for _ in laps():
        for x, y in loader:  # blamed slow_2
            (model(x) - y).square().mean().backward()


def cure_2():
    import torch

    inputs, labels, model = table_and_model()
    for _ in laps():
        for rows in torch.randperm(len(inputs)).split(256):
            (model(inputs[rows]) - labels[rows]).square().mean().backward()


main(globals())
