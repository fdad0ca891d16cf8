"""Loaders whose workers start again and again: for short epochs, and for each batch."""

from stopwatch import laps, main


def data_and_model():
    import torch

    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(8)))
    return torch.utils.data.TensorDataset(torch.rand(128, 512)), model


def train_in_short_epochs(**options):
    from torch.utils.data import DataLoader

    samples, model = data_and_model()
    loader = DataLoader(samples, batch_size=32, num_workers=2, **options)
    for _ in laps():
        for (batch,) in loader:  # blamed slow_1
            model(batch).sum().backward()


def slow_1():
    train_in_short_epochs()


def cure_1():
    train_in_short_epochs(persistent_workers=True)


def endless_loader():
    from torch.utils.data import DataLoader, RandomSampler

    samples, model = data_and_model()
    sampler = RandomSampler(samples, replacement=True, num_samples=10**8)
    return DataLoader(samples, batch_size=128, sampler=sampler, num_workers=1), model


def slow_2():
    loader, model = endless_loader()
    for _ in laps():
        [batch] = next(iter(loader))  # blamed slow_2
        model(batch).sum().backward()


def cure_2():
    loader, model = endless_loader()
    batches = iter(loader)
    for _ in laps():
        [batch] = next(batches)
        model(batch).sum().backward()


main(globals())
