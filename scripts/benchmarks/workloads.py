"""The programs that are measured. Each function builds one, and returns a step of it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple


class Workload(NamedTuple):
    step: Callable[[], object]
    own_profiler: Callable[[], AbstractContextManager[object]]


def _torch_workload(step: Callable[[], object]) -> Workload:
    import torch

    torch.set_num_threads(1)
    activities = [torch.profiler.ProfilerActivity.CPU]
    return Workload(
        torch.inference_mode()(step), lambda: torch.profiler.profile(activities=activities)
    )


def tiny_mlp() -> Workload:
    """Four Linear(32, 32) with ReLU at batch 1: nearly all dispatch, the worst case for a hook."""
    import torch

    layers = [each for _ in range(4) for each in (torch.nn.Linear(32, 32), torch.nn.ReLU())]
    model, x = torch.nn.Sequential(*layers), torch.randn(1, 32)

    def hundred_passes() -> None:
        for _ in range(100):
            model(x)

    return _torch_workload(hundred_passes)


def distilgpt2() -> Workload:
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    prompt = torch.tensor([[464, 1266, 835, 284]])
    return _torch_workload(
        lambda: model.generate(
            prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=4, pad_token_id=0
        )
    )


def resnet50() -> Workload:
    import torch
    from transformers import AutoModel

    model, image = (
        AutoModel.from_pretrained("microsoft/resnet-50").eval(),
        torch.rand(1, 3, 224, 224),
    )
    return _torch_workload(lambda: model(image))


WORKLOADS = {each.__name__: each for each in (tiny_mlp, distilgpt2, resnet50)}
