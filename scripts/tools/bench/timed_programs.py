"""Torch programs with variants. `PROGRAM VARIANT` runs one, and prints its own stopwatch's time.

No program marks anything. Each builds a model, warms it up and then times a loop of about a second.
"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

Loop = tuple[Callable[[], object], int]  # an iteration, and how many of them are timed


def _quantized(model: Any) -> Any:  # noqa: ANN401
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that this interface is to move
        return torch.ao.quantization.quantize_dynamic(model, {nn.Linear}, torch.qint8)


def embedding(variant: str) -> Loop:
    """Embeds 256 rows with a small MLP."""
    width = 1024 if variant == "wider" else 256
    model = nn.Sequential(
        *(nn.Linear(128, width), nn.GELU(), nn.LayerNorm(width)),
        *(nn.Linear(width, 128), nn.Tanh(), nn.Softmax(-1)),
    )
    batches = torch.randn(256, 128).split({"batched": 64, "one_by_one": 1}.get(variant, 4))

    def iteration() -> None:
        for batch in batches:
            result = model(batch)
            if variant == "python":
                sum(value * value for row in result.tolist() for value in row)

    return torch.inference_mode(variant != "autograd")(iteration), 100


def training(variant: str) -> Loop:
    """Trains a small convolutional network."""
    layers = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)]
    for _ in range(3 if variant == "deeper" else 1):
        layers += [nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(64, 10))
    model[0].requires_grad_(variant != "frozen")
    model[1].requires_grad_(variant != "frozen")
    optimizer = torch.optim.Adam(model.parameters())
    size = 16 if variant == "small_images" else 32
    images, labels = torch.randn(16, 3, size, size), torch.randint(10, (16,))

    def iteration() -> None:
        optimizer.zero_grad()
        for _ in range(2 if variant == "accumulation" else 1):
            nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    return iteration, 80


def encoder(variant: str) -> Loop:
    """Encodes sequences with a transformer."""
    layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    model = nn.TransformerEncoder(layer, 1 if variant == "shallower" else 2).eval()
    tokens = torch.randn(4, 96 if variant == "longer" else 64, 128)
    if variant == "float64":
        model, tokens = model.double(), tokens.double()
    return torch.inference_mode()(lambda: model(tokens)), 240 if variant == "more_work" else 160


def sampling(variant: str) -> Loop:
    """Samples tokens from a recurrent network."""
    cell, head, state = nn.GRUCell(64, 64), nn.Linear(64, 8000), torch.zeros(1, 64)

    def iteration() -> None:
        logits = head(cell(torch.randn(1, 64), state))[0]
        best = logits.topk(40)[0] if variant == "topk" else logits.sort(descending=True)[0][:40]
        torch.multinomial(best.softmax(-1), 1)
        if variant == "logging":
            [best[index].item() for index in range(40) for _ in range(4)]

    return torch.inference_mode()(iteration), 1000


def loading(variant: str) -> Loop:
    """Trains a linear model for an epoch, on samples that are transformed one by one."""

    class Samples(torch.utils.data.Dataset):  # type: ignore[misc]
        def __len__(self) -> int:
            return 128

        def __getitem__(self, index: int) -> Any:  # noqa: ANN401
            if variant == "slow_disk":
                time.sleep(0.0002)
            sample = torch.rand(64, 64)
            if variant == "augmented":
                sample = torch.fft.irfft2(torch.fft.rfft2(sample.flip(0)))
            return sample.flatten()

    model = nn.Linear(64 * 64, 16)
    optimizer = torch.optim.SGD(model.parameters(), 0.001)
    loader = torch.utils.data.DataLoader(Samples(), 2 if variant == "small_batches" else 16)

    def iteration() -> None:
        for batch in loader:
            optimizer.zero_grad()
            model(batch).tanh().mean().backward()
            optimizer.step()

    return iteration, 80


def generation(variant: str) -> Loop:
    """Generates text with DistilGPT2."""
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    if variant == "int8":
        model = _quantized(model)
    prompt = torch.tensor([[464, 1266, 835, 284]])
    options = {"max_new_tokens": 8, "pad_token_id": 0, "use_cache": variant != "no_cache"}
    return lambda: model.generate(prompt, attention_mask=torch.ones_like(prompt), **options), 5


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    iteration, count = globals()[sys.argv[1]](sys.argv[2])
    iteration()
    start_ns = time.perf_counter_ns()
    for _ in range(count):
        iteration()
    print(time.perf_counter_ns() - start_ns)
