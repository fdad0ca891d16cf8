"""Trains a small CNN on random images that are slow to read. docs/training.md uses it:

pip install torch
opprof top -- python examples/train.py
"""

import argparse
import time
from collections import OrderedDict

import torch
from torch import nn
from torch.utils.data import DataLoader


class RemoteImages:
    def __len__(self) -> int:
        return 3200

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        time.sleep(0.003)  # stands for a read from network storage
        return torch.rand(3, 32, 32), index % 10


def main() -> None:
    parser = argparse.ArgumentParser(description="Train for one epoch.")
    parser.add_argument("--workers", type=int, default=0, help="processes that load the data")
    arguments = parser.parse_args()

    model = nn.Sequential(
        OrderedDict(
            stem=nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU()),
            body=nn.Sequential(nn.Conv2d(32, 32, 3), nn.ReLU(), nn.MaxPool2d(4)),
            head=nn.Sequential(nn.Flatten(), nn.Linear(32 * 7 * 7, 10)),
        )
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = DataLoader(RemoteImages(), batch_size=16, num_workers=arguments.workers)
    for images, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
    print(f"The last loss was {loss.item():.2f}.")


if __name__ == "__main__":
    main()
