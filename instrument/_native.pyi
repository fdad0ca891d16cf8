from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from typing_extensions import Self

_P = ParamSpec("_P")
_R = TypeVar("_R")
_F = TypeVar("_F")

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

def shapes(*shapes: tuple[int | None, ...] | list[int]) -> None:
    """Tell the running op mark the shapes of its inputs."""

def open_segment() -> bool:
    """Make sure that this process has a segment with a descriptor. Returns whether it is new."""

def unmap_tables() -> None:
    """Give most of the segment's address space back, until the next open_segment."""

def set_held(held: bool, /) -> None:
    """Set whether the process counts as watched without a lease."""

def is_watched() -> bool: ...
def is_recording() -> bool: ...
def set_agent_callback(function: Callable[[], object] | None, gc_pause: object, /) -> None:
    """Set what runs, on its own thread, when the last viewer leaves or one requests options."""

def active_segment() -> memoryview | None:
    """Return the segment of the agent that is recording, whichever installation it came from."""

def start(nested: bool, warmup_ns: int, assumes_viewer: bool, /) -> None:
    """Begin a new epoch, and make this agent the one that marks go to. See lifecycle/leases.h."""

def count_after(delay_ns: int, /) -> None:
    """Count the ops that begin after this delay."""

def stop() -> None: ...
def requested_options() -> int:
    """Return the bits of options.py that viewers have asked for."""

def announce_options(options: int, /) -> None:
    """Tell viewers that these options are on."""

def add_note(note: bytes, /) -> None: ...

# Each NativePart is an attribute. See native/module_parts.h.

class _Slots:
    def set_writable(self, page: int, writable: bool, /) -> None: ...
    def is_read_only(self, slot: int, /) -> bool: ...
    def write_slot(self, slot: int, function: int, /) -> None: ...
    def free(self, memory: int, /) -> None:
        """Call the `free` that libraries link to. With glibc's heap checks, dlsym finds another."""

class _ThreadCounts:
    def set_getter(self, framework: int, getter: int, /) -> None:
        """Set the C function that returns the framework's thread count, or 0 for none."""

class _Trampolines:
    def for_phase(self, target: int, phase: int, stack_words: int, /) -> int:
        """Return a function that times `target` as a phase, or 0 if none is available.

        `stack_words` must cover all that `target` takes on the stack; more does no harm.
        """
    def for_op(self, target: int, name: str, framework: int, stack_words: int, /) -> int:
        """Return a function that times `target` as an op, or 0 if none is available.

        It skips threads that have run no op yet, so the adapter needs a second way to see ops.
        """

class _Shield:
    def wrap(self, function: _F, /) -> _F:
        """Return a wrapper that holds off signal handlers and tracers during the call."""
    def as_method(self, function: _F, /) -> _F: ...

class _Followers:
    def followed_by(
        self,
        original: object,
        callback: object,
        names: set[str] | None,
        module: str,
        name: str,
        follows_errors: bool,
        /,
    ) -> object: ...

class _Forks:
    def prepare(self, start_in_child: object, register_hook: object, /) -> None: ...
    def expect(self, is_forking: bool, /) -> None: ...
    def in_child(self) -> None: ...

class _ViewerSocket:
    def send(self, address: str, uid: int, message: bytes, with_lease: bool, /) -> int:
        """Send one message, and return the viewer's pid."""
    def set_tracer(self, pid: int, /) -> bool: ...

class _Tasks:
    def switch_on(self) -> bool: ...
    def hook_greenlets(self, c_api: object, /) -> bool: ...
    def switch_off(self) -> None: ...

class _Generators:
    def switch_on(
        self, running: object, link_offset: int, delegating_frame: object, monitor: object, /
    ) -> bool:
        """Find the layout of generators from one that is running. Returns whether that worked."""

    def switch_off(self) -> None: ...
    def on_resume(self, *event: object) -> None: ...
    def on_yield(self, *event: object) -> None: ...
    def on_return(self, *event: object) -> None: ...

class _Collections:
    def new_callback(
        self, get_count: Callable[[], object], get_threshold: Callable[[], object], /
    ) -> Callable[..., None]:
        """Return an entry for gc.callbacks. Collections count as measured until it is freed."""
    def is_callback(self, candidate: object, /) -> bool: ...

class _Imports:
    def timed(self, original: object, /) -> object: ...

class _Compiles:
    def begin(self, owner: object, name: bytes, /) -> bool: ...
    def end(self, owner: object, /) -> int | None: ...
    def add(self, function: int, count: int, duration_ns: int, /) -> None: ...
    def as_infershape(self, original: object, /) -> object:
        """Wrap a function whose time, while a compiler runs, is the open op's infershape."""
    def is_compiling(self) -> bool: ...
    def set_measured(self, is_measured: bool, /) -> None: ...

class _TorchCompiled:
    def kernel(self, original: object, name: bytes, line: bytes, /) -> object:
        """Wrap a function as an op that is all compute. The line may be empty."""
    def custom_op(self, original: object, name: bytes, /) -> object: ...
    def name_region(self, frame: int, name: bytes, /) -> None: ...

class _JaxCalls:
    def switch_on(self, jitted_function: type, /) -> bool:
        """Time the calls of this type's objects. Return False if they are made in another way."""
    def switch_off(self) -> None: ...
    def current(self) -> tuple[str, Any, tuple[Any, ...], dict[str, Any] | None] | None:
        """Return the name, function and arguments of the thread's innermost jitted call."""

class _JaxThunks:
    def hook(self, vtable: int, execute: int, is_control_flow: bool, /) -> int:
        """Return what replaces a class's Execute, or 0 if there is no room."""

class _JaxWaits:
    def hook(self) -> int:
        """Return what replaces `syscall`."""

class _Gil:
    def switch_on(self, switch_interval_us: int, /) -> None:
        """Time the waits for the GIL, if it can be found. The interval helps to find it."""
    def switch_off(self) -> None: ...

class _Sites:
    def set_layout(self, offsets: bytes, /) -> None: ...
    def checked_frames(self) -> list[tuple[bytes, int, int, int, int]]: ...
    def peek(self, address: int, size: int, /) -> bytes: ...
    def add_rule(self, path_part: bytes, rank: int, /) -> None: ...
    def switch(self, on: bool, /) -> None: ...
    def wait_for_readers(self) -> None: ...

class _Sampling:
    def set_exact(self, lines: bool, shapes: bool, /) -> None: ...
    def set_paused(self, is_paused: bool, /) -> None:
        """Stop choosing calls, so that a benchmark can measure what that costs."""

class _Layers:
    def hook(
        self, function: object, code: object, base: type, /, *names_and_layout: object
    ) -> bool: ...
    def unhook_all(self) -> None: ...

class _StepParts:
    def hook(self, function: object, role: int, /) -> bool: ...
    def unhook_all(self) -> None: ...

class _Tokens:
    def watch(self, *fields: object) -> None:
        """The arguments are the fields of steps/tokens.cpp's TensorClass."""

class _TensorMemory:
    def follow(self, is_leak_check: bool, counts_ops: bool, /) -> None:
        """Forget all blocks, and keep track of new ones."""
    def follow_in_child(self) -> None: ...
    def is_following(self) -> bool: ...
    def freeze(self) -> None:
        """Leave the live bytes of each line as they are now."""
    def take_check_request(self) -> bool: ...
    def stop_following(self) -> None: ...
    def start_counting(self) -> None:
        """Tell readers that the bytes per op are measured in this epoch."""

class _Reading:
    def copy_changed_rows(
        self, segment: int, summaries: int, count: int, writer_is_dead: bool, /
    ) -> list[tuple[int, tuple[int, bytes]]]: ...
    def copy_changed_breakdowns(
        self, segment: int, summaries: int, count: int, writer_is_dead: bool, /
    ) -> list[tuple[int, tuple[int, bytes]]]: ...
    def order_reads(self) -> None: ...

class _Cuda:
    def start_collector(
        self, cupti_folders: bytes, driver_will_call: bool, earlier_tools: int, /
    ) -> None: ...
    def flush_collector(self) -> None: ...
    def stop_collector(self) -> None: ...
    def has_driver(self) -> bool: ...
    def hook_cupti(self) -> None: ...
    def hook_nccl(self) -> None: ...
    def is_loaded(self, library: str, /) -> bool: ...

class _Torch:
    def self_test(self, *functions: int) -> bool:
        """Check torch's private layouts. The arguments are the fields of torch::Functions."""
    def add_callbacks(self) -> None: ...
    def remove_callbacks(self) -> None: ...
    def callback_filters(self) -> tuple[int, int, int]:
        """Return hooks for the two add...Callback functions and getStepCallbacksUnlessEmpty."""

class _Collectives:
    def count_from(self, made: int | None, /) -> None:
        """Number the next collective after so many, or give none a number."""

class _TorchAutograd:
    def hook(self, *functions: int) -> int:
        """Returns the hook for the next sequence number, or 0 if the self-test fails."""

class _TorchFlops:
    def hook(self, function: int, formula: int, stack_words: int, /) -> int:
        """Returns a hook that counts the function's FLOPs, or 0."""

class _TorchKernels:
    def chooser(self, get_call_ptr: int, /) -> int: ...
    def add(self, kernel: int, trampoline: int, /) -> None: ...

class _TorchShapes:
    def begin_probe(self) -> None: ...
    def expect(self, first: int, second: int, out: int, /) -> None: ...
    def end_probe(self) -> bool: ...
    def set_layout(self, *offsets_and_dtype_names: object) -> None: ...
    def add_callback(self) -> None: ...

class _TorchSteps:
    def set_step_code(self, code: object, /) -> None: ...
    def reducer_hook(self, original: int, /) -> int: ...

class _TorchMemory:
    def hook(self, which: int, original: int, /) -> int: ...

class _Paddle:
    def node_hooks(self, *functions: int) -> tuple[int, ...]: ...
    def hooks(self, *functions: int) -> tuple[int, int, int, int]:
        """Return hooks for the first four fields of paddle::Functions, given all five."""

class _PaddleMemory:
    def hook(self, original: int, /) -> int: ...

class _NumpyMemory:
    def hooks(self, track: int, untrack: int, /) -> tuple[int, int]: ...

class _Cupy:
    def hook(self, target: int, role: int, name: str, name_getter: object, /) -> int:
        """Return a function that calls `target` in a cupy::Role, or 0 if none is available."""
    def watch_pools(self, access: tuple[object, ...], used_bytes_is_cheap: bool, /) -> None:
        """Start recording pool levels. `access` holds the fields of cupy::PoolAccess."""
    def pools_self_test(self, block_class: type, pointer_class: type, /) -> bool: ...
    def forget_pools(self) -> None: ...

class _OnnxruntimeKernels:
    def hooks(self, vtable: int, destroy: int, compute: int, /) -> tuple[int, int]: ...
    def expect(self, *layout: int) -> None:
        """Set the fields of onnxruntime::Layout, which the first kernel to run will check."""

class _OnnxruntimeRuns:
    def as_step(self, function: object, name: str, doc: str, /) -> object: ...

class _Numpy:
    """Each `add_` returns whether it added something, and raises RuntimeError if it cannot."""

    def set_environment(self, *fields: object) -> None:
        """The arguments are the fields of adapters/numpy/callers.h's Environment."""

    def add_callable(self, callable: object, op: str, is_ufunc: bool, /) -> bool: ...
    def add_routine(self, owner: object, name: str, op: str | None, computes: bool, /) -> bool:
        """Hook a C function of a type or module. A name that has none is skipped."""

    def add_ufunc_method(self, ufunc_type: type, name: str, /) -> bool: ...
    def loops_of(self, ufunc: object, /) -> list[Any] | dict[Any, Any] | None:
        """See adapters/numpy/loops.h, for the next two too."""

    def chooses_loop(self, method: object, word: int, ufunc: object, on: object, /) -> bool: ...
    def add_method(self, method: object, word: int, /) -> bool: ...
    def switch(self, on: bool, /) -> None: ...
    def call_unrecorded(self, function: Callable[[], object], /) -> tuple[Any, int]:
        """Return the result, and how many hooks the call has passed through."""

slots: _Slots
thread_counts: _ThreadCounts
trampolines: _Trampolines
shield: _Shield
followers: _Followers
forks: _Forks
viewer_socket: _ViewerSocket
tasks: _Tasks
generators: _Generators
collections: _Collections
imports: _Imports
compiles: _Compiles
gil: _Gil
sites: _Sites
sampling: _Sampling
layers: _Layers
step_parts: _StepParts
tokens: _Tokens
tensor_memory: _TensorMemory
reading: _Reading
cuda: _Cuda
collectives: _Collectives
torch: _Torch
torch_autograd: _TorchAutograd
torch_compiled: _TorchCompiled
torch_flops: _TorchFlops
torch_kernels: _TorchKernels
torch_shapes: _TorchShapes
torch_steps: _TorchSteps
torch_memory: _TorchMemory
paddle: _Paddle
paddle_memory: _PaddleMemory
cupy: _Cupy
onnxruntime_kernels: _OnnxruntimeKernels
onnxruntime_runs: _OnnxruntimeRuns
jax_calls: _JaxCalls
jax_thunks: _JaxThunks
jax_waits: _JaxWaits
numpy: _Numpy
numpy_memory: _NumpyMemory
