"""Paddle: ops and phases from its RecordEvent objects, without starting its profiler."""

import os
import re
import sys
from functools import cache
from typing import NamedTuple

from ... import _native
from ...hooking.library import Library, Slot
from ...hooking.patches import Patches
from ...hooking.phase_hooks import PhaseRules, hook_phases
from ...layout import Phase
from . import ranges

_STRING = "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
_EVENT_ARGUMENTS = "NS_15TracerEventTypeEjNS_9EventRoleE"
_BEGIN_WITH_TEXT = f"_ZN3phi11RecordEventC1EPKc{_EVENT_ARGUMENTS}"
_BEGIN_WITH_STRING = f"_ZN3phi11RecordEventC1E{_STRING}{_EVENT_ARGUMENTS}"
_END = "_ZN3phi11RecordEvent3EndEv"
_REPLACED = (_BEGIN_WITH_TEXT, _BEGIN_WITH_STRING, _END, "_ZN3phi11RecordEvent9IsEnabledEv")
_MODERN_NAME = f"_ZN3phi20TransToPhiKernelNameE{_STRING}"
_OF_NODES = (
    "_ZN3egr12GradNodeBaseC2Emm",
    "_ZN3egr23EnforceGradNodeHasInputEPNS_12GradNodeBaseE",
    "_ZN3egr11GeneralGrad17CopyBackwardGraphERKSt5dequeIPNS_12GradNodeBaseESaIS3_EE",
    "_ZN3egr11GeneralGrad5ClearEv",
)

# The ops that Paddle gives no inner events: oneDNN's, and a few with hand-written dispatch.
_WITHOUT_EVENTS = PhaseRules(
    ("_ZN3phi", "_ZN6paddle6onednn7dialect"),
    re.compile("OneDNNContext|AddN|EmbeddingGradKernel|9InferMetaEPN3phi16InferMetaContextE$"),
    {
        Phase.INFERSHAPE: re.compile(r"paddle::onednn::dialect::\w+::InferMeta|phi::AddNInferMeta"),
        Phase.COMPUTE: re.compile(
            r"void phi::(fusion::)?\w+Kernel<[\w:, ]+, phi::OneDNNContext>"
            r"|void phi::(AddN|EmbeddingGrad)Kernel<[\w:, ]+>"
        ),
    },
)


class _Hooks(NamedTuple):
    # The hooks on End stay in, idle, to close an op that is running when the others come out.
    ends: Patches
    others: Patches
    warnings: list[str]


def switch_on(*, nested: bool) -> list[str]:
    hooks = _prepare()
    hooks.ends.apply()
    hooks.others.apply()
    return hooks.warnings + ranges.switch_on()


def watch_layers() -> None:
    from ...features import layers

    layer = sys.modules["paddle"].nn.Layer
    layers.watch(layer, layer.__call__, children="_sub_layers", parameters="_parameters")


def watch_steps() -> None:
    from . import steps

    steps.switch_on()


def switch_off() -> None:
    ranges.switch_off()
    _prepare().others.revert()


@cache  # trampolines are never given back, so each is made once
def _prepare() -> _Hooks:
    module = sys.modules.get("paddle.base.libpaddle")
    if module is None or module.__file__ is None:
        raise LookupError("the module named paddle has not loaded libpaddle.so")
    if int(module.TracerEventType.Operator) != 0:
        raise RuntimeError("this build numbers its profiling events in an unknown way")
    bindings = Library(module.__file__)
    kernels = map(Library.if_loaded, ("libphi_core.so", "libphi_gpu.so", "libphi.so"))
    libraries = [bindings, *filter(None, kernels)]

    originals = [bindings.require(symbol) for symbol in (*_REPLACED, _MODERN_NAME)]
    replacements = dict(zip(_REPLACED, _native.paddle.hooks(*originals), strict=True))
    hooks = _Hooks(Patches(), Patches(), [])
    for library in libraries:
        for slot in _event_slots(library, required=library is bindings):
            (hooks.ends if slot.symbol == _END else hooks.others).add(
                slot, replacements[slot.symbol]
            )
    hooks.warnings.extend(_add_node_hooks(bindings, hooks.others))
    if (machine := os.uname().machine) == "x86_64":
        for library in libraries:
            hook_phases(library, _WITHOUT_EVENTS, hooks.others)
    else:
        hooks.warnings.append(f"The phases of Paddle's oneDNN ops are not timed on {machine}.")
    return hooks


def _add_node_hooks(bindings: Library, patches: Patches) -> list[str]:
    """Hooks the making and running of backward nodes, and returns warnings."""
    slots = list(bindings.call_slots(_OF_NODES))
    if {slot.symbol for slot in slots} != set(_OF_NODES):
        return ["Paddle's backward ops have no lines or layers: this build has unknown nodes."]
    hooks = _native.paddle.node_hooks(*map(bindings.require, _OF_NODES))
    for slot in slots:
        patches.add(slot, hooks[_OF_NODES.index(slot.symbol)])
    return []


def _event_slots(library: Library, *, required: bool) -> list[Slot]:
    slots = {slot.symbol: slot for slot in library.call_slots(_REPLACED)}
    begins = _BEGIN_WITH_TEXT in slots or _BEGIN_WITH_STRING in slots
    # Seeing events begin but never end would leave every op open.
    if (begins or required) and not (begins and _END in slots):
        raise LookupError(f"{os.path.basename(library.name)} calls its event functions directly")
    return list(slots.values())
