"""Finds Execute in the vtable of each of XLA's thunks, which are the ops of its CPU runtime."""

from ... import _native
from ...hooking.library import Library, Slot, read_pointer
from ...hooking.patches import Patches
from ...hooking.symbol_table import SymbolTable
from ...hooking.vtables import Classes

_WORD = 8
_THUNK = "N3xla3cpu5ThunkE"
_COPY_THUNK = "N3xla3cpu9CopyThunkE"
_CONTROL_FLOW = ("N3xla3cpu10WhileThunkE", "N3xla3cpu16ConditionalThunkE", "N3xla3cpu9CallThunkE")
_EXECUTE = "_ZN3xla3cpu9CopyThunk7ExecuteERKNS0_5Thunk13ExecuteParamsE"
_MAX_FUNCTIONS = 12

# thunks.cpp joins the list of those that wait for an op, and so must be called as they are.
_WAITER = "N3tsl10AsyncValue14WaiterListNodeE"
_RUN_WAITER, _PLACE_OF_RUN_WAITER = "28RunWaiterAndDeleteWaiterNodeEv", 2


def add_thunk_hooks(library: Library, patches: Patches) -> None:
    classes, symbols = Classes(library), SymbolTable(library)

    def name_at(vtable: int, place: int) -> str:
        return symbols.name_of(read_pointer(vtable + _WORD * place))

    waiters = classes.vtables(classes.family(_WAITER), functions=_PLACE_OF_RUN_WAITER + 1)
    if not waiters or _RUN_WAITER not in name_at(waiters[0], _PLACE_OF_RUN_WAITER):
        raise RuntimeError("this build finishes its ops in an unknown way")
    copies = classes.vtables(classes.family(_COPY_THUNK), functions=1)[:1]
    places = (
        at for each in copies for at in range(_MAX_FUNCTIONS) if name_at(each, at) == _EXECUTE
    )
    if (place := next(places, None)) is None:
        raise LookupError("this build runs its ops in an unknown way")

    control_flow = set().union(*map(classes.family, _CONTROL_FLOW))
    for vtable in classes.vtables(classes.family(_THUNK), functions=1):
        slot = Slot("Execute", vtable + _WORD * place)
        is_control_flow = read_pointer(vtable - _WORD) in control_flow
        if not (
            hook := _native.jax_thunks.hook(vtable, read_pointer(slot.address), is_control_flow)
        ):
            raise LookupError("this build has too many kinds of op")
        patches.add(slot, hook)
