"""Makes a range of each paddle.profiler.RecordEvent.

That class does nothing unless Paddle believes that its profiler is on, and that belief would also
send every layer down a slower path. So its two methods are wrapped instead.
"""

import functools
import sys
import weakref
from typing import Any

from .. import _native

_marks: "weakref.WeakKeyDictionary[Any, _native.range]" = weakref.WeakKeyDictionary()
_originals: dict[str, Any] = {}


def switch_on() -> list[str]:
    try:
        event_class = sys.modules["paddle.profiler.utils"].RecordEvent
        begin, end = event_class.begin, event_class.end
    except (KeyError, AttributeError):
        return ["paddle.profiler.RecordEvent makes no range in this version. Use opprof.range."]
    # While to_static traces a function, a mark would break its graph.
    is_tracing = getattr(
        sys.modules.get("paddle.base.dygraph.base"), "in_sot_simulation_mode", bool
    )

    @functools.wraps(begin)
    def begin_range(self: Any) -> None:  # noqa: ANN401
        begin(self)
        if not is_tracing() and isinstance(self.name, str):
            _marks.setdefault(self, _native.range(self.name)).__enter__()

    @functools.wraps(end)
    def end_range(self: Any) -> None:  # noqa: ANN401
        if not is_tracing() and self in _marks:
            _marks[self].__exit__()
        end(self)

    _originals.update(begin=begin, end=end)
    event_class.begin, event_class.end = begin_range, end_range
    return []


def switch_off() -> None:
    while _originals:
        setattr(sys.modules["paddle.profiler.utils"].RecordEvent, *_originals.popitem())
