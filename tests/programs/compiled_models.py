"""Programs that use torch.compile. The arguments name those to run."""

import contextlib
import functools
import json
import sys
from collections import Counter

import torch
from torch import nn
from torch._dynamo.utils import counters

import opprof

STEPS = 30


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(16, 32), nn.Linear(32, 4)

    def forward(self, x):
        hidden = self.first(x)
        hidden = nn.functional.gelu(hidden) * 2  # the first kernel
        hidden = self.second(hidden)
        torch._dynamo.graph_break()  # the break
        return hidden.log_softmax(-1)  # the second kernel


def _train(profiler):
    torch.manual_seed(0)
    model = Model()
    compiled = torch.compile(model, dynamic=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    with profiler:
        for step in range(STEPS):
            optimizer.zero_grad()
            loss = compiled(torch.ones(8 if step < STEPS // 2 else 12, 16))[:, 0].sum()  # the call
            loss.backward()
            optimizer.step()
    return {"loss": loss.item(), "counters": {key: counters[key] for key in ("stats", "inductor")}}


def training():
    return _train(contextlib.nullcontext())


def training_under_torch_profiler():
    """With Inductor's kernel profiling on, which changes the generated code."""
    profiler = torch.profiler.profile()
    result = _train(profiler)
    names = (each.name.rpartition("cpp_fused") for each in profiler.events())
    return result | {"kernels": Counter("".join(name[1:]) for name in names if name[1])}


def marks():
    @opprof.op("decorated")
    def double(x):
        return x * 2

    def marked(x):
        with opprof.range("range"), opprof.step(), opprof.op("op"):
            opprof.shapes(x.shape)
            with opprof.phase("compute"):
                return double(x) + 1

    compiled = torch.compile(marked, backend="aot_eager", fullgraph=True)
    for _ in range(3):
        with opprof.op("outside"):
            result = compiled(torch.ones(2))
    return {"result": result.tolist(), "graphs": counters["stats"]["unique_graphs"]}


def marks_around_a_break():
    def broken(x):
        with opprof.range("range"):
            x = x + 1
            torch._dynamo.graph_break()
            return x * 2

    @opprof.op("first")
    def first(x):
        return x + 2

    @opprof.op("second")
    def second(x):
        return x + 3

    def decorator(function):
        @functools.wraps(function)
        def wrapper(self, *inputs):
            return function(self, *inputs)

        return wrapper

    class Decorated(nn.Module):
        @decorator
        def forward(self, x):
            return x + 4

    before = counters["stats"]["unique_graphs"]
    for function in (broken, first, second, Decorated()):
        torch.compile(function, backend="eager")(torch.ones(2))
    return counters["stats"]["unique_graphs"] - before


def custom_op():
    @torch.library.custom_op("mine::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    # The first takes torch 2.14's shortcut, and a mode sends the second through the dispatcher.
    for mode in (contextlib.nullcontext(), torch.utils.flop_counter.FlopCounterMode(display=False)):
        with mode:
            return_values = [twice(torch.ones(2)).tolist() for _ in range(5)]
    return return_values


def failing_backend():
    def fail(graph, inputs):
        raise ValueError("no backend")

    with contextlib.suppress(Exception):
        torch.compile(lambda x: x.cos(), backend=fail)(torch.ones(2))
    return torch.ones(2).sin().tolist()


if __name__ == "__main__":
    import torch.utils.flop_counter

    torch.set_num_threads(1)
    print(json.dumps([globals()[name]() for name in sys.argv[1:]]))
