"""The programs that are measured. Each function builds one, and returns a step of it."""

import runpy
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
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


def tiny_mlp_with_sites() -> Workload:
    import torch

    own_profiler = partial(
        torch.profiler.profile,
        activities=[torch.profiler.ProfilerActivity.CPU],
        with_stack=True,
        record_shapes=True,
    )
    return Workload(tiny_mlp().step, own_profiler)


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


def compiled_distilgpt2() -> Workload:
    """One pass over 16 tokens, as Inductor compiles it."""
    import torch
    from transformers import AutoModelForCausalLM

    model = torch.compile(AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval())
    prompt = torch.arange(464, 480)[None]
    return _torch_workload(lambda: model(prompt, use_cache=False))


def jax_step(**sizes: int) -> Workload:
    """A training step of a transformer."""
    import jax

    from tests.programs.jax_models import transformer_step

    train, weights = transformer_step(**sizes)

    @contextmanager
    def own_profiler() -> Iterator[None]:
        with tempfile.TemporaryDirectory() as folder, jax.profiler.trace(folder):
            yield

    return Workload(lambda: jax.block_until_ready(train(weights)), own_profiler)


def resnet50() -> Workload:
    import torch
    from transformers import AutoModel

    model, image = (
        AutoModel.from_pretrained("microsoft/resnet-50").eval(),
        torch.rand(1, 3, 224, 224),
    )
    return _torch_workload(lambda: model(image))


def _paddle_workload(mode: str) -> Workload:
    import paddle

    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "paddle_pyramid.py"))
    targets = [paddle.profiler.ProfilerTarget.CPU]
    return Workload(
        example["MODES"][mode](),
        lambda: paddle.profiler.Profiler(targets=targets, on_trace_ready=lambda _: None),
    )


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "tiny_mlp": tiny_mlp,
    "sites": tiny_mlp_with_sites,
    "stacks": tiny_mlp_with_sites,
    "distilgpt2": distilgpt2,
    "compiled_distilgpt2": compiled_distilgpt2,
    "jax_step": partial(jax_step, width=256, layers=4, batch=4, tokens=64),
    "jax_tiny_step": partial(jax_step, width=128, layers=2, batch=4, tokens=32),
    "paddle_predictor": partial(_paddle_workload, "predictor"),
    "paddle_predictor_without_onednn": partial(_paddle_workload, "predictor_without_onednn"),
    "paddle_dynamic": partial(_paddle_workload, "dynamic"),
}
