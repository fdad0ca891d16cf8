"""A compiled function that is compiled again for each new length. docs/compiled.md uses it:

pip install torch
opprof top -- python examples/compiled.py
"""

import argparse

import torch


def encode(tokens: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    hidden = torch.nn.functional.gelu(tokens @ weights + 1)
    return hidden.softmax(-1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Encode inputs of growing length.")
    parser.add_argument("--fixed", action="store_true", help="compile once, for every length")
    arguments = parser.parse_args()

    compiled = torch.compile(encode, dynamic=arguments.fixed)
    weights = torch.rand(256, 256)
    for length in range(100, 700, 100):
        tokens = torch.rand(length, 256)
        for _ in range(500):
            compiled(tokens, weights)


if __name__ == "__main__":
    main()
