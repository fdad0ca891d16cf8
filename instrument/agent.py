"""Keeps the process recorded for as long as anyone watches: viewers, or profile() blocks.

The first viewer or block starts an epoch with its options. Later ones join that epoch, and can add
lines, shapes and memory to it.
"""

import _thread
import atexit
import errno
import os

from . import _native, notes
from .adapters import switching
from .features import allow_ptrace, cells, gpu, pauses, tasks, tensor_memory
from .frameworks import FRAMEWORKS, UNSEEN_FRAMEWORKS
from .lifecycle import forks, gc_pause
from .lifecycle.address_space import LimitWatch
from .lifecycle.import_watch import ImportWatch
from .lifecycle.shield import shielded
from .options import MEMORY, SHAPES, SITES, Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .connection import Viewer

# The hooks do not see an op that is running when they go in, and take the ops within it for
# outermost ones. So after an attach, counting waits for most such ops to end.
_START_DELAY_NS = 50_000_000

_CAUSES: dict[int | None, str] = {
    errno.EFBIG: "its limit on file size leaves opprof no room. Raise `ulimit -f`",
    errno.EMFILE: "its limit on open files leaves opprof no room. Raise `ulimit -n`",
    errno.ETOOMANYREFS: "too many processes were waiting for opprof. Raise `ulimit -n`",
    errno.ENOMEM: "its limit on memory leaves opprof no room. Raise `ulimit -v`",
    errno.EEXIST: "it has mapped something where opprof's tables were. Restart it",
    errno.EBADF: "it has closed opprof's descriptor. Attach when the present recording is over",
}
_LIMITED_ITSELF = (
    "Counting has stopped, because the process limited its address space, and opprof gave back its "
    "part. To record it all the same, set OPPROF_IGNORE_ULIMIT=1."
)


_lock = _thread.RLock()
_options: Options | None = None  # None while off
_launcher: "Viewer | None" = None  # the viewer, if it launched this process
_added_options = 0  # the bits of the options that have been added
_identity = ""
_viewers: list["Viewer"] = []
_blocks: set[object] = set()
_is_registered = False


def is_on() -> bool:
    return _options is not None


def is_another_on() -> bool:
    """Whether the process is being recorded by an agent that loader.py does not know of."""
    with _lock:
        return not is_on() and _native.active_segment() is not None


@shielded
def serve(viewer: "Viewer", options: Options, *, is_launcher: bool = False) -> None:
    """Sends the segment to a viewer. If that fails, it undoes what it switched on, and raises."""
    with _lock:
        try:
            was_watched = _prepare_segment()
            _native.set_held(True)  # until the viewer has its lease
            if not (was_watched and _native.is_recording()):
                _start(options, viewer if is_launcher else None)
                _native.count_after(_START_DELAY_NS if switching.are_hooked() else 0)
            _join(options)
            viewer.hand_over()
            _viewers[:] = [*(each for each in _viewers if each.is_listening()), viewer]
        except OSError as error:
            raise RuntimeError(_cause(error)) from error
        finally:
            _native.set_held(bool(_blocks))
            stop_if_unwatched()


@shielded
def begin_block(block: object, options: Options) -> None:
    with _lock:
        was_watched = _prepare_segment()
        _blocks.add(block)
        _native.set_held(True)
        if not (was_watched and _native.is_recording()):
            _start(options)
            _native.count_after(0)
        _join(options)


@shielded
def end_block(block: object) -> None:
    with _lock:
        if block in _blocks:  # not so in a child that was forked inside the block
            _blocks.remove(block)
            _native.set_held(bool(_blocks))
            stop_if_unwatched()


@shielded
def flush(ending_block: object = None) -> None:
    """Fetches the GPU records that CUPTI has not delivered yet."""
    with _lock:
        # Only stopping releases the records that share a buffer with an unfinished one.
        if _blocks == {ending_block} and not any(each.is_listening() for each in _viewers):
            _native.cuda.stop_collector()
    _native.cuda.flush_collector()


@shielded
def stop_if_unwatched() -> None:
    with _lock:
        if not _native.is_watched():
            _stop()
            _native.unmap_tables()


def _on_viewers_change() -> None:
    with _lock:
        stop_if_unwatched()
        _add_options(_native.requested_options())


def _on_address_limit() -> None:
    with _lock:
        if _options is not None and not _options.ignore_ulimit and not _blocks:
            notes.add("warning", _LIMITED_ITSELF)
            _stop()
            _native.unmap_tables()


def _join(options: Options) -> None:
    _add_options(options.requested)
    if options.memory:
        tensor_memory.note_if_late()


def _add_options(requested: int = 0) -> None:
    """Adds the requested options to the recording. They stay on until the last viewer has left."""
    global _added_options
    if _options is not None:
        _added_options |= (requested | _options.requested) & (SITES | SHAPES | MEMORY)
        switching.add_breakdowns(
            sites=bool(_added_options & SITES), shapes=bool(_added_options & SHAPES)
        )
        tensor_memory.update(is_wanted=bool(_added_options & MEMORY))
        _native.announce_options(_added_options)


def _prepare_segment() -> bool:
    """Makes sure that there is a segment, and returns whether it is being recorded already."""
    global _identity
    _register_once()
    if _native.is_watched() and is_on():
        return True
    _stop()
    if _native.open_segment():
        _identity = os.urandom(16).hex()
    return False


def _cause(error: OSError) -> str:
    return _CAUSES.get(error.errno) or str(error)


def _start(options: Options, launcher: "Viewer | None" = None) -> None:
    global _options, _launcher
    _stop()
    _options = options
    _launcher = launcher
    _begin_epoch(options)
    tasks.switch_on()
    pauses.switch_on()
    _import_watch.install()
    _limit_watch.install()
    _start_gpu(options)


def _begin_epoch(options: Options) -> None:
    _native.start(options.nested, round(options.warmup_s * 1e9), _launcher is not None)
    notes.describe_process(_identity)
    cells.begin_epoch()
    if _launcher is not None:  # now, as a process that hangs can no longer be asked
        allow_ptrace.allow(_launcher)
    tensor_memory.begin_epoch(is_wanted=options.memory)
    _add_options()


def _start_gpu(options: Options) -> None:
    if options.gpu:
        gpu.switch_on(options.viewers_packages, launched=_launcher is not None)


def _stop() -> None:
    global _options, _added_options
    if _options is not None:
        _options = None
        _added_options = 0
        allow_ptrace.withdraw()
        gpu.switch_off()
        _native.stop()
        _import_watch.uninstall()
        _limit_watch.uninstall()
        tensor_memory.switch_off()
        switching.switch_off()
        tasks.switch_off()
        pauses.switch_off()
        cells.switch_off()
        notes.forget_kept()
        _viewers.clear()


def _on_import(framework: str) -> None:
    with _lock:
        if _options is not None and _native.is_watched():
            if framework == tasks.GREENLET:
                return tasks.follow_greenlets()
            if framework in UNSEEN_FRAMEWORKS:
                notes.keep("unseen", UNSEEN_FRAMEWORKS[framework])
                return
            if framework in _options.frameworks:
                switching.switch_on(framework, nested=_options.nested)
                tensor_memory.notice_import(framework, is_in_block=bool(_blocks))
                _add_options()
            elif framework in FRAMEWORKS and framework != "numpy":  # which all programs import
                notes.keep("unseen", framework)
            if _options.gpu:
                gpu.notice_import(framework)


def _start_in_child() -> bool:
    """Starts recording a forked child. Returns whether it could reach every running viewer."""
    inherited, _viewers[:] = _viewers[:], []
    has_told_all = True
    for viewer in inherited:
        try:
            _serve_in_child(viewer)
        except ConnectionRefusedError:
            pass
        except OSError:
            has_told_all = False
    return has_told_all


def _serve_in_child(viewer: "Viewer") -> None:
    global _identity
    assert _options is not None
    try:
        if _native.open_segment():
            _identity = os.urandom(16).hex()
            _begin_epoch(_options)
            _start_gpu(_options)
            _native.count_after(0)
        viewer.hand_over()
        _viewers.append(viewer)
    except OSError as error:
        viewer.report(_cause(error))


def _register_once() -> None:
    """Registers the fork and exit hooks. Not done on loading, as a second copy may stay unused."""
    global _is_registered
    if not _is_registered:
        _is_registered = True
        os.register_at_fork(after_in_child=_blocks.clear)
        forks.follow(_lock, _start_in_child)
        _native.set_agent_callback(shielded(_on_viewers_change), gc_pause.pause)
        atexit.register(_native.set_agent_callback, None, None)
        atexit.register(_native.cuda.stop_collector)  # while CUDA still works


_import_watch = ImportWatch(
    (*FRAMEWORKS, *UNSEEN_FRAMEWORKS, tasks.GREENLET, gpu.PROTON), _on_import
)
_limit_watch = LimitWatch(_on_address_limit)
