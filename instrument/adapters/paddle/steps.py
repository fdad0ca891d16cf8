"""Finds the parts of a step in Paddle."""

import sys
from collections.abc import Iterator

from ... import _native
from ...features import step_parts

_COLLECTIVES = (
    *("all_reduce", "all_gather", "all_gather_into_tensor", "all_to_all", "all_to_all_single"),
    *("reduce", "reduce_scatter", "broadcast", "gather", "scatter", "barrier", "send", "recv"),
)


def switch_on() -> None:
    paddle, core = sys.modules["paddle"], sys.modules["paddle.base.libpaddle"]
    base = sys.modules["paddle.io.dataloader.dataloader_iter"]._DataLoaderIterBase
    step_parts.watch_loaders(paddle.io.DataLoader, base.__subclasses__())
    step_parts.watch_native(step_parts.BACKWARD, core.eager.run_backward)
    step_parts.watch(step_parts.BACKWARD, core.eager, ["run_partial_grad"])
    for optimizer in _with_subclasses(paddle.optimizer.Optimizer):
        step_parts.watch(step_parts.UPDATE, optimizer, ["step", "minimize"])
        step_parts.watch(step_parts.ZERO_GRAD, optimizer, ["clear_grad"])
    for role, owner, names in (
        (step_parts.INFERENCE, "PaddleInferPredictor", ["run"]),
        (step_parts.EXECUTOR, "StandaloneExecutor", ["run"]),
        (step_parts.COLLECTIVE, "ProcessGroup", _COLLECTIVES),
        (step_parts.COLLECTIVE, "task", ["wait", "synchronize"]),
    ):
        step_parts.watch(role, getattr(core, owner, None), names)
    _native.tokens.watch(paddle.Tensor, (paddle.int64, paddle.int32), None, None)


def _with_subclasses(base: type) -> Iterator[type]:
    yield base
    subclasses: list[type] = base.__subclasses__()
    for each in subclasses:
        # A class of the user's is not hooked, because a hook would keep it alive.
        if each.__module__.startswith("paddle."):
            yield from _with_subclasses(each)
