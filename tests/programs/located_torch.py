"""torch programs whose lines, layers and shapes are known."""

import contextlib
import json
import threading
import warnings

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from transformers import GPT2Config, GPT2LMHeadModel

TOKENS = 6


def decode():
    config = GPT2Config(
        n_layer=4, n_embd=16, n_head=2, vocab_size=4096, bos_token_id=0, eos_token_id=0
    )
    model, ids, cache = GPT2LMHeadModel(config).eval(), torch.tensor([[1, 2, 3]]), None
    with torch.inference_mode():
        for _ in range(TOKENS):
            output = model(ids, past_key_values=cache)  # the model
            cache = output.past_key_values
            ranked = torch.sort(output.logits[:, -1], descending=True)  # planted
            ids = ranked.indices[:, :1]


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Odd(nn.Module):
    def __init__(self):
        super().__init__()
        self.deep = nn.ModuleDict({"a": nn.ModuleList([nn.ModuleList([Applies(torch.sinh)])])})
        self.shared = Applies(torch.cosh)
        self.borrower = Applies(lambda x: self.shared(x))
        self.failing = Applies(lambda x: torch.asin(x) + torch.ones(7))

    def forward(self, x):
        with contextlib.suppress(RuntimeError):
            self.failing(x)
        Applies(torch.atan)(x)
        return torch.acos(self.borrower(self.deep["a"][0][0](x)))


class Churning(nn.Module):
    """Its layer is a new one at the old address, under another name, on each call."""

    def forward(self, x, name):
        self._modules.clear()
        self.add_module(name, Applies(torch.erf))
        return self._modules[name](x)


class Rival(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared = Applies(torch.tan)

    def forward(self, x):
        return checkpoint(self.shared, x, use_reentrant=True)


class Direct(nn.Module):
    """It calls `forward` itself, and so does its caller."""

    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Sequential(Applies(torch.expm1)), Applies(torch.log1p)])

    def forward(self, x):
        (x,) = [self.blocks[0].forward(x) for _ in range(1)]
        return torch.exp2(self.blocks[1].forward(Applies(torch.asinh).forward(x)))


def layers():
    x, odd, churning = torch.ones(2), Odd(), Churning()
    threads = [threading.Thread(target=odd, args=(x,)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for turn in range(300):
        churning(x, f"name{turn % 3}")
    direct = Direct()
    churning._modules.clear()  # the next layer that is made gets that one's address
    direct(x)
    direct.forward(x)
    result = nn.Softsign()(Rival()(torch.ones(2, requires_grad=True)))
    nn.MSELoss()(result, x).backward()


def shapes():
    torch.sqrt(torch.ones(1, 2, 1, 2, 1, 2, 3, dtype=torch.bfloat16))
    torch.sqrt(torch.ones(2, 3, device="meta"))
    torch.sqrt(torch.eye(3).to_sparse())
    torch.sqrt(torch.eye(4).to_sparse_csr())
    torch.sqrt(torch.tensor(2.0, dtype=torch.float64))
    for layout in (torch.strided, torch.jagged):
        torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=layout).sgn()
    torch.hstack([torch.ones(size) for size in range(1, 7)])
    torch.ops.aten.index(torch.ones(2, 3), [None, torch.tensor([0])])
    torch.nn.functional.group_norm(torch.ones(2, 4), 2)
    for size in range(1, 301):
        torch.cumsum(torch.ones(size), 0)
    torch.cumprod(torch.ones(5), 0)


def compiled():
    from torch._dynamo.utils import counters

    graphs = []
    model = nn.Sequential(nn.Linear(3, 3), nn.Hardswish())
    fast = torch.compile(
        model, dynamic=True, backend=lambda graph, _: graphs.append(graph) or graph.forward
    )
    for size in (2, 4, 5):
        fast(torch.ones(size, 3))  # compiled
    traced = torch.fx.symbolic_trace(model)
    return len(graphs), len(counters["graph_break"]), len(traced.graph.nodes)


warnings.simplefilter("ignore")
torch.set_num_threads(1)
results = {}
for case in (decode, layers, shapes, compiled):
    results[case.__name__] = case()
print(json.dumps(results))
