"""Runs torch's heavy kernels, each on an input large enough to dwarf its dispatch.

Prints, as JSON, the share of each case's time in ops that was timed as compute or alloc.
"""

import inspect
import json
import warnings
from collections import Counter

import torch
from torch import nn
from torch.ao.nn import quantized
from torch.nn import functional

import opprof

warnings.simplefilter("ignore")
torch.set_num_threads(1)
HALVES = {"float16": torch.float16, "bfloat16": torch.bfloat16}


def randn(*shape, dtype=torch.float32):
    return torch.randn(*shape).to(dtype)


def call(function, *arguments, **keywords):
    def run():
        with torch.no_grad():
            function(*arguments, **keywords)

    return run


def train(function, first, *arguments, **keywords):
    """Returns a case that runs the function and its backward."""
    leaf = first.clone().requires_grad_(first.is_floating_point())

    def run():
        result = function(leaf, *arguments, **keywords)
        result = result[0] if isinstance(result, tuple) else result
        result.backward(result.detach())

    return run


def int8(tensor):
    return torch.quantize_per_tensor(tensor, 0.1, 64, torch.quint8)


def quantized_cases():
    rows, image = randn(64, 512), randn(2, 32, 48, 48)
    for engine in {"fbgemm", "onednn", "qnnpack"} & set(torch.backends.quantized.supported_engines):
        torch.backends.quantized.engine = engine
        yield f"static linear, {engine}", call(quantized.Linear(512, 512), int8(rows))
        yield f"static conv2d, {engine}", call(quantized.Conv2d(32, 32, 3), int8(image))
        yield f"dynamic linear, {engine}", call(quantized.dynamic.Linear(512, 512), rows)
    torch.backends.quantized.engine = "x86"
    yield "dynamic float16", call(quantized.dynamic.Linear(512, 512, dtype=torch.float16), rows)
    yield "dynamic lstm", call(quantized.dynamic.LSTM(512, 512), randn(2, 64, 512))
    yield "quantized add", call(torch.ops.quantized.add, int8(image), int8(image), 0.1, 0)
    yield "quantized pool", call(functional.avg_pool2d, int8(image), 3)
    yield "quantize", call(int8, randn(1 << 20))
    yield "dequantize", call(int8(randn(1 << 20)).dequantize)
    bag = quantized.EmbeddingBag(1000, 128)
    yield "quantized bag", call(bag, torch.randint(1000, (20000,)), torch.arange(0, 20001, 100))
    weight = torch.ones(512, 512, dtype=torch.int8)
    half = rows.bfloat16()
    yield "weight-only int8", call(torch._weight_int8pack_mm, half, weight, half[0])
    packed = torch._convert_weight_to_int4pack_for_cpu(weight.int(), 1)
    scales = randn(4, 512, 2, dtype=torch.bfloat16)
    yield "weight-only int4", call(torch._weight_int4pack_mm_for_cpu, half, packed, 128, scales)
    yield "int8 matmul", call(torch._int_mm, weight[:64], weight)


def dense_cases():
    for name, dtype in {"float32": torch.float32, "float64": torch.float64, **HALVES}.items():
        image, square = randn(2, 16, 20, 20, dtype=dtype), randn(160, 160, dtype=dtype)
        yield f"conv2d {name}", train(nn.Conv2d(16, 32, 3, dtype=dtype), image)
        yield f"dilated {name}", train(nn.Conv2d(16, 32, 3, dilation=2, dtype=dtype), image)
        yield f"transposed {name}", train(nn.ConvTranspose2d(16, 16, 3, dtype=dtype), image)
        yield f"conv3d {name}", train(nn.Conv3d(2, 8, 3, dtype=dtype), image)
        yield f"linear {name}", train(functional.linear, square.repeat(2, 1), square)
        yield f"bmm {name}", train(torch.bmm, square.repeat(4, 1, 1), square.repeat(4, 1, 1))
        yield f"mv {name}", call(torch.mv, square.repeat(8, 8), square[0].repeat(8))
        yield f"dot {name}", call(torch.dot, *[square.flatten().repeat(64)] * 2)
        heads = randn(1, 2, 192, 32, dtype=dtype)
        yield (
            f"attention {name}",
            train(functional.scaled_dot_product_attention, heads, heads, heads),
        )
    image = randn(4, 32, 48, 48)
    yield "depthwise", train(nn.Conv2d(32, 32, 3, groups=32), image)
    yield "onednn relu", call(torch.relu, image.repeat(4, 1, 1, 1).to_mkldnn())
    yield "onednn pool", call(functional.max_pool2d, image.to_mkldnn(), 3, 1)
    yield "onednn reorder", call(image.repeat(4, 1, 1, 1).to_mkldnn)
    square = randn(256, 256).to_mkldnn()
    yield "onednn linear", call(functional.linear, square, square)
    layer = nn.TransformerEncoderLayer(128, 4, 256, batch_first=True).eval()
    yield "encoder layer", call(layer, randn(4, 128, 128))
    for kind in (nn.LSTM, nn.GRU, nn.RNN):
        yield kind.__name__, train(kind(256, 256), randn(2, 256, 256))


def layer_cases():
    image, volume, rows = randn(4, 16, 64, 64), randn(2, 8, 24, 24, 24), randn(512, 512)
    grid, labels = torch.rand(4, 64, 64, 2), torch.randint(16, (4, 64, 64))
    for layer in (
        *(nn.MaxPool2d(3), nn.AvgPool2d(3, 1), nn.AdaptiveAvgPool2d(7), nn.AdaptiveMaxPool2d(7)),
        *(nn.BatchNorm2d(16), nn.InstanceNorm2d(16), nn.GroupNorm(4, 16), nn.LayerNorm(64)),
        *(nn.RMSNorm(64), nn.PReLU(), nn.GELU(), nn.Dropout(), nn.Softmax(1), nn.RReLU()),
        *(nn.ReflectionPad2d(2), nn.PixelShuffle(2), nn.Unfold(2), nn.LogSigmoid()),
        nn.Upsample(scale_factor=2, mode="bilinear"),
    ):
        yield type(layer).__name__, train(layer, image)
    for layer in (nn.MaxPool3d(3), nn.AvgPool3d(3, 1), nn.AdaptiveAvgPool3d(5)):
        yield type(layer).__name__, train(layer, volume)
    yield "grid_sample", train(functional.grid_sample, image, grid)
    yield "grid_sample 3d", train(functional.grid_sample, volume, torch.rand(2, 16, 16, 16, 3))
    yield "nll_loss 2d", train(functional.nll_loss, image, labels)
    yield "cross_entropy", train(functional.cross_entropy, rows, torch.arange(512))
    yield "multi_margin", train(functional.multi_margin_loss, rows, torch.arange(512))
    lengths = ([256] * 4, [32] * 4)
    yield "ctc", train(functional.ctc_loss, randn(256, 4, 20), labels[:, 0, :32] + 1, *lengths)
    words = torch.randint(1000, (200, 50))
    yield "embedding", train(nn.Embedding(1000, 64), words)
    for mode in ("sum", "mean", "max"):
        yield f"bag {mode}", train(nn.EmbeddingBag(1000, 256, mode=mode), words)
    for kind in (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD, torch.optim.Adagrad):
        weight = nn.Parameter(randn(1 << 21))
        weight.grad = weight.detach().clone()
        optimizer = kind([weight], lr=0.1, fused=True)
        # The optimizer's own range would take the place of the case's.
        yield f"fused {kind.__name__}", call(inspect.unwrap(type(optimizer).step), optimizer)


def numeric_cases():
    square, line = randn(256, 256), randn(1 << 16)
    positive = square @ square.T + 256 * torch.eye(256)
    for name in ("fft", "rfft", "irfft", "fft2"):
        yield name, train(getattr(torch.fft, name), randn(512, 500))
    yield "stft", call(torch.stft, line.repeat(4), 400, return_complex=True)
    for name in ("cholesky", "inv", "det", "qr", "lu_factor", "matrix_exp"):
        yield name, call(getattr(torch.linalg, name), positive)
    for name in ("eigh", "eig", "svd", "pinv"):
        yield name, call(getattr(torch.linalg, name), positive[:96, :96])
    for function in (torch.linalg.solve, torch.linalg.lstsq, torch.cholesky_solve, torch.cdist):
        yield function.__name__, call(function, positive, square)
    for name in ("sort", "median", "unique", "unique_consecutive", "histc"):
        yield name, call(getattr(torch, name), line)
    yield "topk", train(torch.topk, line, 1000)
    yield "kthvalue", call(torch.kthvalue, line, 1000)
    yield "mode", call(torch.mode, square)
    yield "searchsorted", call(torch.searchsorted, line.sort().values, line)
    long, places = line.repeat(8), torch.randint(1 << 16, (1 << 19,))
    yield "nonzero", call(torch.nonzero, long)
    yield "cummax", call(torch.cummax, long, 0)
    yield "bincount", call(torch.bincount, places)
    yield "randperm", call(torch.randperm, 1 << 17)
    yield "arange", call(torch.arange, 1 << 21)
    yield "randn", call(torch.randn, 1 << 17)
    yield "poisson", call(torch.poisson, line.abs())
    yield "multinomial", call(torch.multinomial, line.abs(), 10000, True)
    yield "repeat_interleave", call(torch.repeat_interleave, places % 3)
    yield "masked_select", call(torch.masked_select, long, long > 0)
    yield "gather", train(torch.gather, line, 0, places)
    yield "index", train(torch.Tensor.__getitem__, line, places)
    yield "index_add", call(torch.index_add, line, 0, places, long)
    yield "cat", call(torch.cat, [long] * 4)
    yield "stack", call(torch.stack, [long] * 4)
    yield "transposed copy", call(randn(1024, 1024).T.contiguous)
    yield "cast", call(long.repeat(8).half)
    sparse = square.relu().to_sparse()
    yield "to_sparse", call(square.to_sparse)
    yield "sparse mm", call(torch.sparse.mm, sparse, square[:, :32])
    yield "csr mm", call(torch.mm, sparse.to_sparse_csr(), square)
    yield "sparse add", call(torch.add, sparse, sparse)
    yield "coalesce", call(lambda: sparse.t().coalesce())


def measure(cases):
    """Returns each case's best share of three, as being preempted outside a kernel lowers it."""
    names = []
    with opprof.profile(frameworks="torch") as recording:
        for name, case in cases:
            names.append(name)
            for attempt in range(3):
                with opprof.range(f"{name} {attempt}"):
                    case()
    in_kernels, in_ops = Counter(), Counter()
    for row in recording.result().rows("range"):
        in_kernels[row.group] += (row.compute_ns or 0) + (row.alloc_ns or 0)
        in_ops[row.group] += row.self_ns
    shares = {group: in_kernels[group] / in_ops[group] for group in in_ops}
    return {name: max(shares[f"{name} {attempt}"] for attempt in range(3)) for name in names}


groups = (quantized_cases, dense_cases, layer_cases, numeric_cases)
print(json.dumps({name: share for group in groups for name, share in measure(group()).items()}))
