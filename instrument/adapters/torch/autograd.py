"""Hooks the making of backward nodes, so that each gets the line and layer of its forward op."""

from ... import _native
from ...hooking.library import Library
from ...hooking.patches import Patches

_NEXT_SEQUENCE_NUMBER = "_ZN2at15sequence_number17get_and_incrementEv"
_FUNCTIONS = (
    _NEXT_SEQUENCE_NUMBER,
    "_ZN2at14RecordFunction15currentThreadIdEv",
    "_ZN2at14RecordFunctionC1ENS_11RecordScopeE",
    "_ZN2at14RecordFunction9_setAsyncEv",
    "_ZN2at14RecordFunctionD1Ev",
)
_UNKNOWN = "torch's backward ops have no lines or layers: this build makes nodes in an unknown way."


def add_node_hooks(libraries: list[Library], patches: Patches) -> list[str]:
    """Hooks each library's slot, and returns warnings. The first library is the CPU one."""
    functions = [libraries[0].find(symbol) for symbol in _FUNCTIONS]
    slots = [slot for each in libraries for slot in each.call_slots((_NEXT_SEQUENCE_NUMBER,))]
    if not (slots and all(functions) and (hook := _native.torch_autograd.hook(*functions))):
        return [_UNKNOWN]
    for slot in slots:
        patches.add(slot, hook)
    return []
