"""Times an op where Python enters it, which costs far less than torch's callback does.

This only saves time. The callback still sees every op that comes another way (backward, torch.ops,
TorchScript, compiled graphs), and leaves out the ones that are being timed here.
"""

import re
import sys

from ... import _native
from ...frameworks import FRAMEWORKS
from ...hooking.abi_x86_64 import stack_words
from ...hooking.library import Library
from ...hooking.patches import Patches

_ENTRY_PREFIX = "_ZN2at4_ops"
_ENTRY = re.compile(r"at::_ops::(\w+)::call\((.*)\)")
# torch keeps these from its callbacks, as they only read an attribute.
_UNOBSERVED = {
    "aten::size",
    "aten::is_leaf",
    "aten::output_nr",
    "aten::_version",
    "aten::is_complex",
}


def add_entry_hooks(python_bindings: Library, patches: Patches) -> None:
    names = _op_names_by_entry()
    for slot in python_bindings.call_slots((_ENTRY_PREFIX,)):
        entry = _ENTRY.fullmatch(python_bindings.demangle(slot.symbol))
        if entry is None or (name := names.get(entry[1])) is None:
            continue
        if (words := stack_words(entry[2])) is None or not (callee := python_bindings.callee(slot)):
            continue
        if trampoline := _native.trampolines.for_op(
            callee, name, FRAMEWORKS["torch"].number, words
        ):
            patches.add(slot, trampoline)


def _op_names_by_entry() -> dict[str, str | None]:
    """Maps an entry such as add_Tensor to its op, or to None where two ops share the name."""
    list_ops = getattr(sys.modules.get("torch._C"), "_dispatch_get_all_op_names", list)
    names: dict[str, str | None] = {}
    for overload in list_ops():
        name = overload.partition(".")[0]
        if name.startswith("aten::") and name not in _UNOBSERVED:
            entry = overload.removeprefix("aten::").replace(".", "_")
            names[entry] = None if entry in names else name
    return names
