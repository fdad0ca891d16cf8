"""Makes a range of each paddle.profiler.RecordEvent.

That class does nothing unless Paddle believes that its profiler is on, and that belief would also
send every layer down a slower path. So its two methods are wrapped instead.
"""

import functools
import sys
from typing import Any

from ... import _native

_OPEN_RANGES = "_opprof_ranges"  # an attribute of an event, for as long as it is open

_originals: dict[str, Any] = {}


def switch_on() -> list[str]:
    try:
        event_class = sys.modules["paddle.profiler.utils"].RecordEvent
        begin, end = event_class.begin, event_class.end
        modes = sys.modules["paddle.base.dygraph.base"]
        is_simulating, is_converting = modes.in_sot_simulation_mode, modes.in_to_static_mode
    except (KeyError, AttributeError):
        return ["paddle.profiler.RecordEvent makes no range in this version. Use opprof.range."]

    # While to_static traces a function, a mark would break its graph, or time the tracing.
    def begin_range(self: Any) -> None:  # noqa: ANN401
        begin(self)
        if not is_simulating() and not is_converting() and isinstance(self.name, str):
            # Tasks may share an event. One mark for all its blocks pairs each end with its begin.
            ranges = vars(self).setdefault(_OPEN_RANGES, [])
            ranges.append((ranges[0] if ranges else _native.range(self.name)).__enter__())

    def end_range(self: Any) -> None:  # noqa: ANN401
        if not is_simulating() and (ranges := vars(self).get(_OPEN_RANGES)):
            ranges.pop().__exit__()
            if not ranges:
                vars(self).pop(_OPEN_RANGES, None)
        end(self)

    for name, wrapper, original in (("begin", begin_range, begin), ("end", end_range, end)):
        # to_static compiles every function that it meets, unless its path begins like Paddle's.
        path = f"{original.__code__.co_filename} (wrapped by opprof)"
        wrapper.__code__ = wrapper.__code__.replace(co_filename=path)
        _originals[name] = original
        setattr(event_class, name, functools.wraps(original)(wrapper))
    return []


def switch_off() -> None:
    while _originals:
        setattr(sys.modules["paddle.profiler.utils"].RecordEvent, *_originals.popitem())
