from collections.abc import Callable
from typing import ParamSpec, TypeVar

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

def open_segment() -> int | None:
    """Create this process's segment and return its descriptor; None if it has one already."""

def active_segment() -> memoryview | None:
    """The segment of the agent that is switched on, whichever installation it came from."""

def start(nested: bool, warmup_ns: int, /) -> None:
    """Begin a new epoch, and make this agent the one that marks go to."""

def stop() -> None: ...
def add_note(note: bytes, /) -> None: ...
def write_slot(slot: int, function: int, /) -> None: ...
def phase_trampoline(target: int, phase: int, stack_words: int, /) -> int:
    """A function that times `target` as `phase`; 0 if there is none to be had."""

def op_trampoline(target: int, name: str, framework: int, stack_words: int, /) -> int:
    """A function that times `target` as an operator; 0 if there is none to be had."""

def torch_self_test(*functions: int) -> bool:
    """Check torch's private layouts. The arguments are the fields of torch.h's Functions."""

def torch_add_callbacks() -> None: ...
def torch_remove_callbacks() -> None: ...
def torch_stand_ins() -> tuple[int, int, int]:
    """For addGlobalCallback, addThreadLocalCallback and getStepCallbacksUnlessEmpty."""

def torch_kernel_chooser(get_call_ptr: int, /) -> int: ...
def torch_add_kernel(kernel: int, trampoline: int, /) -> None: ...
def paddle_stand_ins(*functions: int) -> tuple[int, int, int, int]:
    """The arguments are the fields of paddle.h's Functions."""
