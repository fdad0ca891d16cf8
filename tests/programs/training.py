"""Training whose backward has known layers, lines and FLOPs. It prints what torch itself counts."""

import json
import sys
import threading
import warnings

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import opprof

STEPS = 3


def gpt2(attention="eager", layers=3, width=32, tokens=16):
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"n_layer": layers, "n_embd": width, "n_head": 2, "vocab_size": 16 * width}
    config = GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, attn_implementation=attention)
    model, ids = GPT2LMHeadModel(config), torch.randint(config.vocab_size, (2, tokens))
    return model, lambda: model(ids, labels=ids).loss.backward()


def resnet():
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[2, 2])
    model, images = ResNetForImageClassification(config), torch.randn(2, 3, 32, 32)
    return model, lambda: model(images, labels=torch.tensor([0, 1])).loss.backward()


def odd_products():
    """Transposed, grouped and dilated convolutions, and every way of calling a product."""
    model = nn.Sequential(
        nn.Conv2d(3, 4, (3, 2), stride=(2, 1), padding=2, dilation=2),
        nn.ConvTranspose2d(4, 4, 3, stride=2),
        nn.Flatten(2),
        nn.Conv1d(4, 6, 5),
    ).double()

    def step():
        rows = model(torch.ones(2, 3, 9, 8, dtype=torch.float64))[..., :7]
        square = torch.einsum("bij,bkj->bik", rows, rows)
        flat = torch.ops.aten.mm(torch.baddbmm(square, square, square)[0], rows[1])
        functional.linear(flat, rows[0]).sum().backward()

    return model, step


def counted_flops(step):
    with FlopCounterMode(display=False) as counter:
        step()
    return counter.get_total_flops()


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, gradient):
        return torch.special.i0(gradient)  # custom backward


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Odd(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(50, 4)
        self.custom = Applies(Doubling.apply)
        self.again = nn.Sequential(Applies(torch.sinh))
        self.reentrant = nn.Sequential(Applies(torch.atan))

    def forward(self, ids):
        x = self.custom(self.table(ids))  # embedding
        x = checkpoint(self.again, x, use_reentrant=False)
        return checkpoint(self.reentrant, x, use_reentrant=True)


class Named(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.add_module(name, Applies(torch.erf))

    def forward(self, x):
        return next(self.children())(x)


def odd_backward():
    model = Odd()
    for _ in range(STEPS):
        model(torch.tensor([1, 2])).sum().backward()

    # Both threads number their nodes from 0, and a third runs their backward.
    losses = []

    def forward(name, count):
        model = Named(name)
        losses.extend(model(torch.ones(2, requires_grad=True)).sum() for _ in range(count))

    def backward():
        for loss in losses:
            loss.backward()

    for target, arguments in ((forward, ("left", 2)), (forward, ("right", 5)), (backward, ())):
        thread = threading.Thread(target=target, args=arguments)
        thread.start()
        thread.join()


def attention():
    query = torch.ones(2, 3, 8, 4, requires_grad=True)
    keys = torch.ones(2, 3, 10, 4, requires_grad=True)
    functional.scaled_dot_product_attention(query, keys, keys).sum().backward()


def lopsided():
    """Both forward ops are tiny, so few are sampled. One of them has a long backward."""
    model = nn.ModuleDict({"small": nn.Embedding(4, 8), "large": nn.Embedding(200_000, 8)})
    model.forward = lambda ids: model["small"](ids) + model["large"](ids)
    for _ in range(300):
        model.zero_grad()
        model(torch.tensor([1])).sum().backward()


def profilers_nodes(model, step, repeats=1):
    """Returns the name, layer and microseconds of each node, by torch.profiler's own numbers."""
    scopes, hooks = [], []

    def enter(path):
        scopes.append(torch.profiler.record_function(f"layer {path}").__enter__())

    def leave(*_):
        scopes.pop().__exit__(None, None, None)

    for path, layer in model.named_modules():
        path = path or f"({type(model).__name__})"
        hooks.append(layer.register_forward_pre_hook(lambda *_, path=path: enter(path)))
        hooks.append(layer.register_forward_hook(leave))
    with torch.profiler.profile() as profiler:
        for _ in range(repeats):
            step()
    for hook in hooks:
        hook.remove()

    layers, nodes = {}, []
    for event in sorted(profiler.events(), key=lambda each: each.time_range.start):
        if event.name.startswith("autograd::engine") and event.sequence_nr >= 0:
            name = event.name.partition(": ")[2]
            nodes.append((name, layers.get(event.sequence_nr), event.cpu_time_total))
        elif event.name.startswith("aten::") and event.sequence_nr >= 0:
            scope = event
            while scope and not scope.name.startswith("layer "):
                scope = scope.cpu_parent
            layers[event.sequence_nr] = scope and scope.name.removeprefix("layer ")
    return nodes


def main(folder):
    def record(name, function, **options):
        with opprof.profile(**options) as run:
            function()
        run.result().save(f"{folder}/{name}.opprof")

    models = {each.__name__: each() for each in (gpt2, resnet, odd_products)}
    steps = {name: step for name, (_, step) in models.items()}
    counted = {name: counted_flops(step) for name, step in steps.items()}
    for name, step in (steps | {"attention": attention, "odd_backward": odd_backward}).items():
        record(name, step)
        with torch.profiler.profile(record_shapes=True, with_stack=True) as profiler:
            step()
        profiler.export_chrome_trace(f"{folder}/{name}.json")
    record("nested", steps["resnet"], nested=True)
    record("lopsided", lopsided)
    print(json.dumps({"flops": counted, "nodes": profilers_nodes(*models["gpt2"])}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    main(sys.argv[1])
