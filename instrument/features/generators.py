"""Makes a mark in a generator apply only while that runs. See native/tasks/generators.h."""

import sys

from .. import _native, notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any

_CONSEQUENCE = (
    "so a mark that is open across a `yield` hides or labels the consumer's ops. "
    "Use the mark as a decorator of the generator instead."
)
_FREE_TOOL_IDS = (4, 3)  # Python has assigned the others

_monitoring: "Any" = getattr(sys, "monitoring", None)  # from Python 3.12
_tool_id: "int | None" = None
_monitored: "dict[int, CodeType]" = {}  # by id, because different code objects can be equal
_has_warned = False


def switch_on() -> None:
    """The native part finds CPython's layouts by looking at a generator in a `yield from`."""

    def probe() -> "Iterator[bool]":
        yield _switch_on_within(running, sys._getframe(1))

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


def _switch_on_within(generator: object, delegating_frame: object) -> bool:
    link_offset = 8 if sys.version_info >= (3, 11) else 24  # of _PyErr_StackItem.previous_item
    monitor = None if _monitoring is None else _monitor
    return _native.generators.switch_on(generator, link_offset, delegating_frame, monitor)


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
