"""Makes a mark in a generator apply only while that runs. See native/tasks/generators.h."""

import sys

from .. import _native, notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType, FrameType
    from typing import Any

_CONSEQUENCE = (
    "so a mark that is open across a `yield` hides or labels the consumer's ops. "
    "Use the mark as a decorator of the generator instead."
)
_TEST_RUNNERS = ("_pytest.", "pytest_", "pluggy.")  # fixtures and hook wrappers are generators
_DECORATORS = "opprof.instrument.mark_decorators"
_GENERATOR_FLAG = 0x20
_FREE_TOOL_IDS = (4, 3)  # Python has assigned the others

_monitoring: "Any" = getattr(sys, "monitoring", None)  # from Python 3.12
_tool_id: "int | None" = None
_monitored: "dict[int, CodeType]" = {}  # by id, because different code objects can be equal
_has_warned = False
_yield_from_opcode = 0


def switch_on() -> None:
    def probe() -> "Iterator[bool]":
        global _yield_from_opcode
        _yield_from_opcode = _running_opcode(sys._getframe(1))
        yield _switch_on_within(running)

    def delegate() -> "Iterator[bool]":
        yield from running

    running = probe()
    if not all(delegate()):
        notes.add("warning", f"Generators cannot be followed in this Python, {_CONSEQUENCE}")


def switch_off() -> None:
    global _tool_id, _has_warned
    _native.generators.switch_off()
    while _monitored:
        _monitoring.set_local_events(_tool_id, _monitored.popitem()[1], 0)
    if _tool_id is not None:
        _monitoring.set_events(_tool_id, 0)
        for event in _callbacks():
            _monitoring.register_callback(_tool_id, event, None)
        _monitoring.free_tool_id(_tool_id)
    _tool_id = None
    _has_warned = False


def _switch_on_within(generator: object) -> bool:
    link_offset = 8 if sys.version_info >= (3, 11) else 24  # of _PyErr_StackItem.previous_item
    monitor = None if _monitoring is None else _monitor
    return _native.generators.switch_on(generator, link_offset, _yields_to_with_block, monitor)


def _yields_to_with_block() -> bool:
    """Whether the generator that is yielding is a context manager, whose marks must stay on."""
    frame = sys._getframe().f_back
    if _monitoring is not None and frame is not None:
        frame = frame.f_back  # the event comes before the generator's frame is left
    while frame is not None and _passes_values_on(frame):
        frame = frame.f_back
    if frame is None:
        return False
    is_entering = frame.f_code.co_name in ("__enter__", "__aenter__")
    return is_entering or _module_of(frame).startswith(_TEST_RUNNERS)


def _passes_values_on(frame: "FrameType") -> bool:
    if not frame.f_code.co_flags & _GENERATOR_FLAG:
        return False
    return _running_opcode(frame) == _yield_from_opcode or _module_of(frame) == _DECORATORS


def _module_of(frame: "FrameType") -> str:
    name = frame.f_globals.get("__name__")
    return name if isinstance(name, str) else ""


def _running_opcode(frame: "FrameType") -> int:
    instructions = frame.f_code.co_code
    position = frame.f_lasti
    while instructions[position] == 0:  # an inline cache, which follows its instruction
        position -= 2
    return instructions[position]


def _callbacks() -> "dict[int, object]":
    events = _monitoring.events
    return {
        events.PY_RESUME: _native.generators.on_resume,
        events.PY_THROW: _native.generators.on_resume,
        events.PY_YIELD: _native.generators.on_yield,
        events.PY_RETURN: _native.generators.on_return,
    }


def _monitor(code: "CodeType") -> bool:
    """Switch the events on for one generator's code. Other code stays as fast as it was."""
    if _tool_id is None and not _take_tool_id():
        return False
    events = _monitoring.events
    _monitored[id(code)] = code
    local_events = events.PY_RESUME | events.PY_YIELD | events.PY_RETURN
    _monitoring.set_local_events(_tool_id, code, local_events)
    return True


def _take_tool_id() -> bool:
    global _tool_id, _has_warned
    free = [number for number in _FREE_TOOL_IDS if _monitoring.get_tool(number) is None]
    if not free:
        if not _has_warned:
            notes.add("warning", f"Other tools use all of sys.monitoring's ids, {_CONSEQUENCE}")
        _has_warned = True
        return False
    _monitoring.use_tool_id(free[0], "opprof")
    _tool_id = free[0]
    for event, callback in _callbacks().items():
        _monitoring.register_callback(_tool_id, event, callback)
    _monitoring.set_events(_tool_id, _monitoring.events.PY_THROW)  # Python has no local form of it
    return True
