"""A DataLoader with two workers, started in the given way. Each item costs one cumsum."""

import sys

import torch


class Items(torch.utils.data.Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, index):
        return torch.ones(3).cumsum(0)


if __name__ == "__main__":
    for _ in range(5):
        torch.ones(3).cumsum(0)
    loader = torch.utils.data.DataLoader(
        Items(), num_workers=2, multiprocessing_context=sys.argv[1]
    )
    print(len(list(loader)))
