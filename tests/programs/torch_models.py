"""Runs MODEL[,MODEL…] and prints a digest of the results. A second argument is for a trace."""

import contextlib
import hashlib
import sys

import torch
from torch import nn

torch.manual_seed(0)
torch.set_num_threads(2)


@torch.no_grad()
def transformer():
    model = nn.Transformer(32, 4, 2, 2, 64, dropout=0.0, batch_first=True).eval()
    mask = nn.Transformer.generate_square_subsequent_mask(5)
    return [model(torch.randn(2, 7, 32), torch.randn(2, 5, 32), tgt_mask=mask)]


def small_cnn():
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.ConvTranspose2d(8, 4, 3), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 5)),
    )


@torch.inference_mode()
def cnn():
    # In double precision the transposed convolution runs ops on OpenMP's worker threads.
    images = torch.randn(8, 3, 32, 32)
    return [small_cnn().eval()(images), small_cnn().double().eval()(images.double())]


def training():
    model = small_cnn()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        logits = model(torch.randn(4, 3, 16, 16))
        nn.functional.cross_entropy(logits, torch.tensor([0, 1, 2, 3])).backward()
        optimizer.step()
    return list(model.parameters())


def unusual_signatures():
    """Floats in registers, results in registers, and arguments on the stack."""
    x = torch.randn(2, 4, 6, 6, requires_grad=True)
    quantized = torch.quantize_per_tensor(x.detach(), 0.125, 3, torch.quint8)
    functional = nn.functional
    results = [
        torch.tensor([quantized.q_scale(), quantized.q_zero_point(), x.sum().item()]),
        functional.interpolate(x, scale_factor=(1.5, 2.5), mode="bilinear"),
        functional.avg_pool2d(x, 3, 2, 1, True, False, 5),
        functional.group_norm(x, 2, eps=0.3),
        functional.conv2d(x, torch.randn(4, 2, 3, 3), None, 2, 1, 1, 2),
        functional.scaled_dot_product_attention(x, x, x, is_causal=True, scale=0.7),
        torch.div(x, 0.3, rounding_mode="floor"),
        torch.empty(5).uniform_(-2.5, 7.25),
        x.bfloat16()[0, 0] @ x.bfloat16()[0, 1, 0],
        torch.nan_to_num(x / 0, 1.5, 2.5, -3.5),
        nn.LSTM(6, 3)(x[0])[0],
        torch.fft.fft2(x).abs(),
    ]
    sum(each.float().sum() for each in results if each.requires_grad).backward()
    return [*results, x.grad]


tracing = len(sys.argv) > 2
with torch.profiler.profile() if tracing else contextlib.nullcontext() as profiler:
    outputs = [each for model in sys.argv[1].split(",") for each in globals()[model]()]
    values = repr([each.tolist() for each in outputs])
if tracing:
    profiler.export_chrome_trace(sys.argv[2])
print(hashlib.sha256(values.encode()).hexdigest())
