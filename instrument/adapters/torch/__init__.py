"""PyTorch: ops from its RecordFunction callbacks, phases from the slots in its libraries."""

import os
import sys
from functools import cache
from typing import NamedTuple

from ... import _native
from ...hooking.library import Library
from ...hooking.patches import Patches
from . import custom_ops, dynamo, inductor, steps
from .autograd import add_node_hooks
from .collectives import collectives_made
from .entries import add_entry_hooks
from .flops import add_flop_hooks
from .phases import add_phase_hooks, exclude_from_compute

_ADD_GLOBAL_CALLBACK = "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE"
_ADD_LOCAL_CALLBACK = "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE"
_STEP_CALLBACKS = "_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE"
_REQUIRED_FUNCTIONS = (
    _ADD_GLOBAL_CALLBACK,
    _ADD_LOCAL_CALLBACK,
    "_ZN2at14removeCallbackEm",
    _STEP_CALLBACKS,
    "_ZNK2at14RecordFunction4nameEv",
    "_ZNK2at14RecordFunction7isAsyncEv",
)


class _Hooks(NamedTuple):
    phases: Patches
    # These two are shortcuts for outermost ops.
    entries: Patches
    filters: Patches
    warnings: list[str]


def switch_on(*, nested: bool) -> list[str]:
    hooks = _prepare()
    warnings = hooks.warnings
    try:
        hooks.phases.apply()
        if not nested:
            hooks.filters.apply()
            hooks.entries.apply()
    except OSError as error:
        hooks.filters.revert()
        hooks.phases.revert()
        warnings = [f"torch's phases are not timed: its libraries cannot be patched ({error})."]
    made = collectives_made()
    _native.torch.add_callbacks()
    # A collective that was made meanwhile may or may not have been seen.
    _native.collectives.count_from(made if made == collectives_made() else None)
    dynamo.switch_on()
    inductor.switch_on()
    custom_ops.switch_on()
    return warnings


def watch_layers() -> None:
    from ...features import layers

    module = sys.modules["torch"].nn.Module
    # torch.fx replaces __call__ while it traces.
    call = getattr(module, "_wrapped_call_impl", module.__call__)
    layers.watch(module, call, children="_modules", parameters="_parameters")


def watch_steps() -> None:
    steps.switch_on()


def record_shapes() -> None:
    from . import shapes

    shapes.switch_on()


def switch_off() -> None:
    hooks = _prepare()
    _native.torch.remove_callbacks()
    custom_ops.switch_off()
    inductor.switch_off()
    dynamo.switch_off()
    steps.switch_off()
    hooks.entries.revert()
    hooks.filters.revert()
    hooks.phases.revert()


@cache  # trampolines are never given back, so each is made once
def _prepare() -> _Hooks:
    cpu = Library.if_loaded("libtorch_cpu.so")
    if cpu is None:
        raise LookupError("the module named torch has not loaded libtorch_cpu.so")
    functions = [cpu.require(symbol) for symbol in _REQUIRED_FUNCTIONS]
    if not _native.torch.self_test(*functions, cpu.find("omp_get_ancestor_thread_num")):
        raise RuntimeError("this build lays out its profiling callbacks in an unknown way")

    phases, entries, filters = Patches(), Patches(), Patches()
    with_kernels = [cpu, *filter(None, [Library.if_loaded("libtorch_cuda.so")])]
    python_bindings = Library.if_loaded("libtorch_python.so")
    warnings = add_node_hooks([*with_kernels, *filter(None, [python_bindings])], phases)
    if (machine := os.uname().machine) != "x86_64":
        warning = f"torch's phases are not timed on {machine}: the hooks exist for x86-64 only."
        return _Hooks(phases, entries, filters, [*warnings, warning])
    warnings += add_phase_hooks(with_kernels, phases)
    add_flop_hooks(with_kernels, phases)
    if python_bindings:
        exclude_from_compute([*with_kernels, python_bindings], phases)
        add_entry_hooks(python_bindings, entries)
        _add_callback_filter([*with_kernels, python_bindings], filters)
    return _Hooks(phases, entries, filters, warnings)


def _add_callback_filter(libraries: list[Library], patches: Patches) -> None:
    replaced = (_ADD_GLOBAL_CALLBACK, _ADD_LOCAL_CALLBACK, _STEP_CALLBACKS)
    replacements = dict(zip(replaced, _native.torch.callback_filters(), strict=True))
    for library in libraries:
        for slot in library.call_slots(replaced):
            patches.add(slot, replacements[slot.symbol])
