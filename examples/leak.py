"""An evaluation loop that keeps each batch's autograd graph. docs/memory.md uses it:

pip install torch
opprof top -- python examples/leak.py

It stops by itself, after it has taken about 1 GB.
"""

import argparse
from collections import OrderedDict

import torch
from torch import nn


def main() -> None:
    parser = argparse.ArgumentParser(description="Compute the mean loss of some batches.")
    parser.add_argument("--fixed", action="store_true", help="build no graph, and keep numbers")
    arguments = parser.parse_args()

    layers = OrderedDict(hidden=nn.Linear(2048, 2048), relu=nn.ReLU(), head=nn.Linear(2048, 1))
    model = nn.Sequential(layers).eval()
    batch, losses = torch.rand(64, 2048), []
    with torch.inference_mode(arguments.fixed):
        for _ in range(600):
            loss = model(batch).square().mean()
            losses.append(loss.item() if arguments.fixed else loss)
    print(f"The mean loss is {sum(losses) / len(losses):.3f}.")


if __name__ == "__main__":
    main()
