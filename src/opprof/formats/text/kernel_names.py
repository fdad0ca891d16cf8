"""Kernels' names, short enough for a line."""

from __future__ import annotations

import re
from functools import lru_cache

from opprof.formats import text
from opprof.model.gpu import Work

_INNERMOST_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)")
# A generic kernel's name says little, so the function that it was instantiated with is shown too.
_GENERIC = re.compile(
    r"(\w*elementwise_kernel\w*|reduce_kernel|multi_tensor_apply_kernel|Kernel2?)$"
)
_FUNCTION = re.compile(
    r"\b(cutlass_\w+|\w*Functor_?[a-z]\w*|\w+_kernel_(?:impl|cuda)\w*|\w+Functor|\w+Ops?|launch_\w+)\b"
)
_WRAPPERS = ("gpu_kernel", "BinaryFunctor", "AUnaryFunctor", "BUnaryFunctor", "ReduceOp")


@lru_cache(maxsize=4096)
def short_name(work: Work) -> str:
    """Returns the name without namespaces, template arguments and parameters."""
    if work.kind != "kernel":
        return text.printable(work.name)
    bare, removed = work.name, 1
    while removed:
        bare, removed = _INNERMOST_BRACKETS.subn("", bare)
    name = bare.removeprefix("void ").rpartition("::")[2].strip() or work.name
    if _GENERIC.match(name):
        functions = _FUNCTION.findall(work.name.partition(name)[2])
        if function := next((each for each in functions if not each.startswith(_WRAPPERS)), None):
            name = f"{function} ({name})"
    return text.printable(name)
