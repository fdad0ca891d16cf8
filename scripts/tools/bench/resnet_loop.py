"""Trains a ResNet-18, and prints its own timers as JSON. It knows nothing of opprof."""

import json
import time

import torch
from transformers import ResNetConfig, ResNetForImageClassification

STEPS, BATCH = 12, 8


class Photos:
    def __len__(self) -> int:
        return STEPS * BATCH

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        photo = torch.rand(1, 3, 384, 384)
        return torch.nn.functional.interpolate(photo, (64, 64), mode="area")[0], index % 10


def main() -> None:
    config = ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=10
    )
    model = ResNetForImageClassification(config).train()
    criterion = torch.nn.CrossEntropyLoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    loader = torch.utils.data.DataLoader(Photos(), batch_size=BATCH, shuffle=True)
    seconds = dict.fromkeys(("input", "forward", "backward", "optimizer", "other"), 0.0)
    last = time.perf_counter()

    def lap(part: str) -> None:
        nonlocal last
        before, last = last, time.perf_counter()
        seconds[part] += last - before

    for images, labels in loader:
        lap("input")
        loss = criterion(model(images).logits, labels)
        lap("forward")
        loss.backward()
        lap("backward")
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        lap("other")
        optimizer.step()
        optimizer.zero_grad()
        lap("optimizer")
    print(json.dumps({"steps": STEPS, "seconds": seconds}))


if __name__ == "__main__":
    main()
