from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from typing_extensions import Self

_P = ParamSpec("_P")
_R = TypeVar("_R")

class _Mark:
    def __init__(self, name: str) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
    def __call__(self, function: Callable[_P, _R], /) -> Callable[_P, _R]: ...

class op(_Mark): ...
class phase(_Mark): ...
class range(_Mark): ...

class step(_Mark):
    def __init__(self, name: str = "step") -> None: ...

VERSION: int

def __getattr__(part: str) -> Any:  # noqa: ANN401
    """See module_parts.h. The Python module that uses a part has a Protocol for it."""

def open_segment() -> bool:
    """Make sure that this process has a segment with a descriptor. Returns whether it is new."""

def unmap_tables() -> None:
    """Give most of the segment's address space back, until the next open_segment."""

def set_held(held: bool, /) -> None:
    """Whether the process counts as watched without a lease."""

def is_watched() -> bool: ...
def is_recording() -> bool: ...
def set_side_function(function: Callable[[], object] | None, gc_pause: object, /) -> None:
    """It runs on a thread of its own, once an op has found no viewer, or one with a new wish."""

def active_segment() -> memoryview | None:
    """The segment of the agent that is switched on, whichever installation it came from."""

def start(nested: bool, warmup_ns: int, trusting: bool, /) -> None:
    """Begin a new epoch, and make this agent the one that marks go to. See lifecycle/leases.h."""

def count_after(delay_ns: int, /) -> None: ...
def stop() -> None: ...
def wanted_options() -> int:
    """The bits of layout.Option that viewers have asked for."""

def announce_options(options: int, /) -> None: ...
def add_note(note: bytes, /) -> None: ...
def start_collector(cupti_folders: bytes, driver_will_call: bool, earlier_tools: int, /) -> None:
    """See collector.h, for the next three too."""

def flush_collector() -> None: ...
def stop_collector() -> None: ...
def has_driver() -> bool: ...
def hook_cupti() -> None:
    """See cuda/cupti/hooks.h."""

def hook_nccl() -> None:
    """See nccl_hooks.h."""

def is_loaded(library: str, /) -> bool: ...
def is_read_only(slot: int, /) -> bool: ...
def write_slot(slot: int, function: int, /) -> None: ...
def free(memory: int, /) -> None:
    """The one that libraries are linked to. Under glibc's heap checks, dlsym finds another."""

def phase_trampoline(target: int, phase: int, stack_words: int, /) -> int:
    """A function that times `target` as `phase`; 0 if there is none to be had."""

def op_trampoline(target: int, name: str, framework: int, stack_words: int, /) -> int:
    """A function that times `target` as an operator; 0 if there is none to be had."""

def torch_self_test(*functions: int) -> bool:
    """Check torch's private layouts. The arguments are the fields of torch::Functions."""

def torch_add_callbacks() -> None: ...
def torch_remove_callbacks() -> None: ...
def torch_stand_ins() -> tuple[int, int, int]:
    """For addGlobalCallback, addThreadLocalCallback and getStepCallbacksUnlessEmpty."""

def torch_kernel_chooser(get_call_ptr: int, /) -> int: ...
def torch_add_kernel(kernel: int, trampoline: int, /) -> None: ...
def cupy_stand_in(target: int, role: int, name: str, name_getter: object, /) -> int:
    """A function that calls `target` in a cupy::Role; 0 if there is none to be had."""

def cupy_watch_pools(access: tuple[object, ...], used_bytes_is_cheap: bool, /) -> None:
    """`access` holds the fields of adapters/cupy/pools.h's PoolAccess."""

def cupy_pools_self_test(block_class: type, pointer_class: type, /) -> bool: ...
def cupy_forget_pools() -> None: ...
def paddle_stand_ins(*functions: int) -> tuple[int, int, int, int]:
    """The arguments are the fields of adapters/paddle/events.h's Functions."""
