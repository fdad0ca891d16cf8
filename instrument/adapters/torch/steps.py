"""Finds the parts of a step in torch. The optimizer's come from its scopes, in steps.cpp."""

import sys
from functools import cache
from typing import Any

from ... import _native
from ...features import step_parts
from ...hooking.library import Library
from ...hooking.patches import Patches

# DistributedDataParallel waits for its gradients here, at the end of the backward pass.
_FINALIZE_BACKWARD = "_ZN4c10d7Reducer17finalize_backwardEv"
_COLLECTIVES = (
    *("all_reduce", "all_gather", "all_gather_single", "all_gather_into_tensor", "all_to_all"),
    *("all_to_all_single", "reduce", "reduce_scatter", "reduce_scatter_single", "broadcast"),
    *("reduce_scatter_tensor", "gather", "scatter", "barrier", "send", "recv"),
    *("all_gather_object", "gather_object", "broadcast_object_list", "scatter_object_list"),
)


def switch_on() -> None:
    torch = sys.modules["torch"]
    loaders = sys.modules["torch.utils.data.dataloader"]
    base = loaders._BaseDataLoaderIter
    step_parts.watch_loaders(loaders.DataLoader, (base, *base.__subclasses__()))
    step_parts.watch_native(step_parts.BACKWARD, torch._C._ImperativeEngine().run_backward)
    _native.torch_steps.set_step_code(_code_around_updates(torch.optim.Optimizer))
    _native.tokens.watch(
        torch.Tensor,
        (torch.int64, torch.int32),
        torch._C._is_tracing,
        torch._C.DisableTorchFunction,
    )
    if bindings := sys.modules.get("torch._C._distributed_c10d"):
        functions = sys.modules.get("torch.distributed.distributed_c10d")
        step_parts.watch(step_parts.COLLECTIVE, functions, _COLLECTIVES)
        step_parts.watch(step_parts.COLLECTIVE, bindings, ["_broadcast_coalesced"])
        step_parts.watch(step_parts.COLLECTIVE, getattr(bindings, "Work", None), ["wait"])
        _reducer_patches().apply()


def switch_off() -> None:
    if _reducer_patches.cache_info().currsize:
        _reducer_patches().revert()


def _code_around_updates(optimizer: Any) -> object:  # noqa: ANN401
    """Returns the code of torch's wrapper for `step`, whose frame tells which optimizer it is."""
    for each in optimizer.profile_hook_step.__code__.co_consts:
        if getattr(each, "co_varnames", ())[:1] == ("args",) and "args" not in each.co_cellvars:
            return each
    return None


@cache
def _reducer_patches() -> Patches:
    patches, library = Patches(), Library("libtorch_cpu.so")
    for slot in library.call_slots((_FINALIZE_BACKWARD,)):
        if callee := library.callee(slot):
            patches.add(slot, _native.torch_steps.reducer_hook(callee))
    return patches
