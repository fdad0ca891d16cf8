"""Hooks the functions that multiply matrices, convolve and attend, to count their FLOPs.

They are those that do the work on a device. So every way of calling them is counted once, in the
op or the backward node that has the row, and a call on fake tensors is not counted.
"""

import re

from ... import _native
from ...hooking.abi_x86_64 import split_parameters, stack_words
from ...hooking.library import Library
from ...hooking.patches import Patches

_DEVICE = "(cpu|cuda)"
_TENSOR = "at::Tensor const&"
_ATTENTION = r"_scaled_dot_product_(flash|efficient|cudnn)_attention"
_INTEGERS = "c10::ArrayRef<long>"
_GEOMETRY = (_INTEGERS, _INTEGERS, _INTEGERS, "bool", _INTEGERS, "long")

# The functions of at::native, with their first parameters, in the order of flops.cpp's formulas.
_FORMULAS = (
    (rf"structured_b?mm_out_{_DEVICE}::impl", (_TENSOR,) * 2),
    (rf"structured_(addmm|addmm_activation|baddbmm|addmv)_out_{_DEVICE}::impl", (_TENSOR,) * 3),
    ("_convolution", (_TENSOR, _TENSOR, "std::optional<at::Tensor> const&", *_GEOMETRY)),
    (
        "convolution_backward",
        (*(_TENSOR,) * 3, "c10::OptionalArrayRef<long>", *_GEOMETRY, "std::array<bool, 3ul>"),
    ),
    (rf"{_ATTENTION}_{_DEVICE}", (_TENSOR,) * 3),
    (rf"{_ATTENTION}_(cpu_backward|backward_cuda)", (_TENSOR,) * 4),
)
_CANDIDATE = re.compile(r"[0-9](structured_\w*m[mv]_|_convolutionE|convolution_backwardE|_scaled_)")


def add_flop_hooks(libraries: list[Library], patches: Patches) -> None:
    """Adds the patches. Call it after the phases', since a hook goes in front of a phase's."""
    for library in libraries:
        for slot in library.call_slots(("_ZN2at6native",)):
            if not _CANDIDATE.search(slot.symbol):
                continue
            name, _, rest = library.demangle(slot.symbol).partition("(")
            parameters = rest.rpartition(")")[0]
            formula, words = _formula(name, parameters), stack_words(parameters)
            callee = patches.replacement(slot) or library.callee(slot)
            if formula is None or words is None or not callee:
                continue
            if hook := _native.torch_flops.hook(callee, formula, words):
                patches.add(slot, hook)


def _formula(name: str, parameters: str) -> int | None:
    for number, (pattern, first) in enumerate(_FORMULAS):
        if re.fullmatch(f"at::native::{pattern}", name):
            return number if tuple(split_parameters(parameters)[: len(first)]) == first else None
    return None
